#pragma once

#include "bench/manycore/measurement.hpp"

// Scenarios use the public API alone. Their loads never end, so what they allocate is never freed.

namespace manycore::scenario {

// fork_scenarios.cpp

/// Each worker's job awaits one child after another. Nothing is shared.
Figure await();
/// One job forks a binary tree.
Figure join();
/// The same tree, of coroutines.
Figure when_all_tree();
/// Each worker's job awaits pairs of children.
Figure when_all();
/// The time of one short loop, which a single job repeats.
Figure parallel_for();
/// One task group feeds every worker.
Figure spawn();
/// A task group for each worker.
Figure spawn_many();

// job_scenarios.cpp

/// Each job posts the next.
Figure post();
/// The same, with a timeout on each.
Figure post_timeout();
/// Plain posts, while two other jobs keep arming timeouts.
Figure post_beside_timeouts();
/// Jobs submit others and await their futures.
Figure submit_await();
/// Threads outside the runtime, one for each worker, submit jobs and block for them.
Figure submit_get();
/// Jobs run their work through `on`, in their own pool.
Figure on();
/// The same, in the blocking pool.
Figure on_blocking();
/// Jobs yield before each operation.
Figure yield();
/// Every job copies a context that all of them inherit.
Figure context();
/// Each operation has a timeout of its own.
Figure with_timeout();
/// Many jobs sleep briefly before each operation.
Figure sleep();

// coordination_scenarios.cpp

/// A sender and a receiver for each worker, all on one channel.
Figure channel();
/// Each pair has a channel of its own, with room for one item.
Figure channel_pairs();
/// Every worker uses one semaphore, which never runs out.
Figure semaphore();
/// Each worker's job has a semaphore of its own, which leaves only the cost of a cancellable wait.
Figure waits_many_jobs();
/// The same as children of one job, whose stop they all share.
Figure waits_one_job();
/// Every worker calls through one closed circuit breaker.
Figure breaker();
/// The steps of a request in examples/backend, without its IO.
Figure request();

// io_scenarios.cpp

/// Jobs read the start of one cached file.
Figure file();
/// Each end of each connection is a job that echoes.
Figure socket();
/// The same, with each call tried on the worker first.
Figure socket_inline();
/// The same as `socket`, with a timeout on each receive.
Figure socket_timeout();
/// All of the ends are children of one job.
Figure socket_one_job();
/// One job posts all of the ends, as a server's accept loop does.
Figure socket_one_acceptor();

// wake_scenarios.cpp

/// A thread outside the runtime posts a piece for each worker.
Figure wake_posts();
/// One job loops over the pieces.
Figure wake_loop();

}  // namespace manycore::scenario
