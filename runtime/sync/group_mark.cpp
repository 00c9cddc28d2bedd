#include "bulkhead/detail/sync/group_mark.hpp"

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace bulkhead::detail {

/// The part of a mark that contexts keep, perhaps long after the group has ended.
///
/// Invariant: `outer_` leads, by falling depths, through every enclosing group that has not ended.
class GroupMark::Node {
 public:
  static constexpr char key = 0;

  static Node* in(const ContextValues* context) noexcept {
    const void* value = context != nullptr ? context->find(&key) : nullptr;
    return static_cast<Node*>(const_cast<void*>(value));
  }

  explicit Node(Node* outer) noexcept
      : outer_(first_live(Ref<Node>::share(outer))), depth_(outer_ ? outer_->depth_ + 1 : 0) {}

  void retain() noexcept { refs_.add(); }

  /// A loop, since a chain is as long as groups nest deep.
  void drop() noexcept {
    for (Node* node = this; node != nullptr && node->refs_.drop();) {
      delete std::exchange(node, node->outer_.leak());
    }
  }

  void end() noexcept {
    has_ended_.store(true, relaxed);  // A reader that misses this only keeps a node for longer.
    Ref<Node> live = first_live(outer());
    const Locked locked(lock_);
    std::swap(outer_, live);
  }

  bool encloses(Node* inner) const noexcept {
    Ref<Node> held;
    while (inner != nullptr && inner->depth_ > depth_) {
      held = inner->outer();
      inner = held.get();
    }
    return inner == this;
  }

 private:
  static Ref<Node> first_live(Ref<Node> node) noexcept {
    while (node && node->has_ended_.load(relaxed)) node = node->outer();
    return node;
  }

  Ref<Node> outer() noexcept {
    const Locked locked(lock_);
    return outer_;
  }

  RefCount refs_;
  Lock lock_;  // Guards `outer_`.
  std::atomic<bool> has_ended_{false};
  Ref<Node> outer_;
  const std::size_t depth_;
};

GroupMark::GroupMark(const ContextValues* outer)
    : outer_(outer),
      node_(new Node(Node::in(outer))),
      entry_{&Node::key, "", nullptr, {node_, [](Node* node) { node->drop(); }}},
      marked_outer_(ContextValues::with(outer, entry_)) {}

GroupMark::~GroupMark() { node_->end(); }

bool GroupMark::is_in(const ContextValues* context) const noexcept {
  return node_->encloses(Node::in(context));
}

Ref<const ContextValues> GroupMark::added_to(const ContextValues* context) const {
  if (context == outer_ || context == usual_context()) return {};
  if (Node::in(context) == node_) return Ref<const ContextValues>::share(context);
  return ContextValues::with(context, entry_);
}

}  // namespace bulkhead::detail
