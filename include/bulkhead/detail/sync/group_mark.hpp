#pragma once

#include "bulkhead/detail/base/ref.hpp"
#include "bulkhead/detail/cancel/context_values.hpp"

namespace bulkhead::detail {

/// Tells work that a task group's child may be waiting for from any other. It marks the children's
/// context, because a context, unlike a scope, passes through `shield` and `submit`.
///
/// A context holds one mark, of the innermost group, and each mark points to the one that was in
/// force where its group began. Groups that have ended drop out of that chain, so jobs that post
/// their successors from a group do not lengthen it.
class GroupMark {
 public:
  /// For a group that begins in `outer`, which may be null and must outlive this.
  explicit GroupMark(const ContextValues* outer);
  GroupMark(const GroupMark&) = delete;
  GroupMark& operator=(const GroupMark&) = delete;
  ~GroupMark();

  /// Whether `context` comes from a child of this group, through any number of inner groups.
  bool is_in(const ContextValues* context) const noexcept;

  /// The context of a child that is spawned in the group's own. It lives as long as this.
  const ContextValues* usual_context() const noexcept { return marked_outer_.get(); }

  /// The context for a child that is spawned in `context`, or null if that is the usual one.
  Ref<const ContextValues> added_to(const ContextValues* context) const;

 private:
  class Node;

  const ContextValues* outer_;
  Node* node_;  // Kept alive by `entry_`.
  ContextValues::Entry entry_;
  Ref<const ContextValues> marked_outer_;
};

}  // namespace bulkhead::detail
