"""Printers for bulkhead::Task, Future and SharedFuture, and the command bulkhead-awaits.

Load it with gdb's `source`. It only reads memory, so it works on a core too. The library says
where each field lies, in runtime/observation/debug_view.cpp.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gdb

WORD = 8
PROMISE_IN_FRAME = 2 * WORD
MOST_FRAMES = 200
STATUSES = ("ok", "failed", "rejected", "timed_out", "cancelled")


def number_at(address: int, size: int = WORD) -> int:
    return int.from_bytes(gdb.selected_inferior().read_memory(address, size), "little")


def text_at(address: int) -> str:
    """Escaped, since it may be the user's."""
    pointer = gdb.Value(address).cast(gdb.lookup_type("char").pointer())
    text = pointer.string("utf-8", "backslashreplace")
    return "".join(one if one.isprintable() else repr(one)[1:-1] for one in text)


class Layout:
    """The library's own account of its types."""

    def __init__(self) -> None:
        try:
            start = int(gdb.parse_and_eval("(unsigned long) &bulkhead_debug_layout"))
        except gdb.error:
            raise gdb.GdbError("No symbols of Bulkhead are loaded: is it stripped?") from None
        entry, self.end_branch, self.describe_shield, self.first_pool = (
            number_at(start + WORD * index) for index in range(4))
        self.values: dict[str, int] = {}
        while name := number_at(entry):
            self.values[text_at(name)] = number_at(entry + WORD)
            entry += 2 * WORD

    def __getitem__(self, name: str) -> int:
        return self.values[name]

    def read(self, address: int, field: str, size: int = WORD) -> int:
        return number_at(address + self[field], size)

    def items(self, first: int, link: str) -> Iterator[int]:
        """Of a list. One that was stopped in the middle of a change may come round."""
        seen = set()
        while first and first not in seen:
            seen.add(first)
            yield first
            first = self.read(first, link)

    def shards(self, start: int, size: str) -> range:
        return range(start, start + self["shard_count"] * self[size], self[size])


@dataclass(frozen=True)
class Task:
    layout: Layout
    promise: int

    @staticmethod
    def in_frame(layout: Layout, frame: int) -> Task | None:
        return Task(layout, frame + PROMISE_IN_FRAME) if frame else None

    def field(self, name: str) -> int:
        return self.layout.read(self.promise, "Promise." + name)

    def has_ended(self) -> bool:
        return number_at(self.promise - PROMISE_IN_FRAME) == 0

    def has_begun(self) -> bool:
        return bool(self.field("parent") or self.field("on_end"))

    def place(self) -> str:
        site = self.field("site")  # A std::source_location: the file, the function and the line.
        file, function = text_at(number_at(site)), text_at(number_at(site + WORD))
        return f"{file}:{number_at(site + 2 * WORD, 4)} in {function}"

    def awaiter(self) -> Task | None:
        layout, on_end = self.layout, self.field("on_end")
        if not on_end:
            return Task.in_frame(layout, self.field("parent"))
        if self.field("kind") == layout["Promise.spawned"]:
            return Task(layout, layout.read(on_end, "SpawnedTask.group_task"))
        if layout.read(on_end, "Runnable.run") != layout.end_branch:
            return None
        group = layout.read(on_end, "Branch.group")
        return Task.in_frame(layout, layout.read(group, "BranchGroup.parent"))

    def chain(self) -> str:
        lines: list[str] = []
        task: Task | None = self
        while task and len(lines) < MOST_FRAMES:
            lines.append(f"    #{len(lines):<3}{task.place()}\n")
            task = task.awaiter()
        return "".join(lines) + ("    ...\n" if task else "")


@dataclass(frozen=True)
class Job:
    """One that has begun and not ended."""

    layout: Layout
    address: int
    pool: str

    @staticmethod
    def all(layout: Layout) -> Iterator[Job]:
        for pool in layout.items(layout.first_pool, "Pool.next"):
            name = text_at(layout.read(pool, "Pool.name"))
            for shard in layout.shards(layout.read(pool, "Pool.shards"), "JobShard.size"):
                jobs = layout.items(layout.read(shard, "JobShard.jobs"), "Job.next")
                for job in itertools.chain(jobs, [layout.read(shard, "JobShard.newest")]):
                    if job:
                        yield Job(layout, job, name)

    def label(self) -> str:
        extras = self.layout.read(self.address, "Job.extras")
        name = text_at(self.layout.read(extras, "JobExtras.name")) if extras else ""
        return (f'job "{name}"' if name else "an unnamed job") + f' in pool "{self.pool}"'

    def lists_of(self, scope: int) -> list[int]:
        """Those with the scope's listeners. A job that this one borrows has its own."""
        layout = self.layout
        owner = layout.read(self.address + layout["Job.root"], "Scope.job")
        if (layout.read(scope, "Scope.job") != owner
                or layout.read(scope, "Scope.link", 1) != layout["Scope.linked"]):
            return []
        more = layout.read(scope, "Scope.more_lists")
        return [scope + layout["Scope.first_list"],
                *(layout.shards(more, "ListShard.size") if more else [])]

    def waiting_tasks(self) -> Iterator[Task]:
        layout = self.layout
        lists = [self.address + layout["Job.unstoppable"],
                 *self.lists_of(self.address + layout["Job.root"])]
        while lists:
            for listener in layout.items(layout.read(lists.pop(), "List.first"), "Listener.next"):
                describe = layout.read(listener, "Listener.describe")
                if describe == layout.describe_shield:
                    lists += self.lists_of(layout.read(listener, "Shield.scope"))
                elif describe:
                    if task := Task.in_frame(layout, layout.read(listener, "Listener.waiter")):
                        yield task
                elif not layout.read(listener, "Listener.on_stop"):
                    lists += self.lists_of(listener - layout["Scope.listener"])

    def report(self) -> str:
        chains = Counter(task.chain() for task in self.waiting_tasks())
        text = "".join(("  a task waits\n" if count == 1 else f"  {count} tasks wait\n") + chain
                       for chain, count in chains.items())
        return self.label() + ":\n" + (text or "  it is running, or waits for its turn\n")


def kind_of(value: gdb.Value) -> str | None:
    name = value.type.strip_typedefs().tag or ""
    found = re.match(r"bulkhead::(Task|Future|SharedFuture)<.*>$", name)
    return found[1] if found else None


def pointer_in(value: gdb.Value) -> int:
    """A task is the address of its frame, and either future that of its state."""
    kind = kind_of(value)
    member = value[{"Task": "coroutine_", "Future": "state_"}.get(kind or "", "shared_")]
    pointer = int(member[next(field for field in member.type.fields() if hasattr(field, "bitpos"))])
    if kind == "SharedFuture" and pointer:
        return Layout().read(pointer, "SharedOutcome.source")
    return pointer


def job_of(layout: Layout, future: gdb.Value) -> Job | None:
    return next((job for job in Job.all(layout) if job.address == pointer_in(future)), None)


class TaskPrinter:
    def __init__(self, value: gdb.Value) -> None:
        self.value = value

    def to_string(self) -> str:
        task = Task.in_frame(Layout(), pointer_in(self.value))
        if not task:
            return "empty Task"
        if task.has_ended():
            return f"Task that {'threw' if task.field('error') else 'has ended'}, {task.place()}"
        return f"Task {'at' if task.has_begun() else 'that has not begun,'} {task.place()}"


class FuturePrinter:
    def __init__(self, value: gdb.Value) -> None:
        self.value = value

    def to_string(self) -> str:
        layout, state, kind = Layout(), pointer_in(self.value), kind_of(self.value)
        if not state or (kind == "Future" and layout.read(state, "Completion.observed", 1)):
            return f"empty {kind}"
        if layout.read(state, "Completion.state") != layout["Completion.done"]:
            job = job_of(layout, self.value)
            return f"{kind}, not ready" + (f", of {job.label()}" if job else "")
        status = STATUSES[layout.read(state, "Completion.status", 1)]
        return f"{kind}, ready: {status}" + (self.outcome(state) if status == "ok" else "")

    @staticmethod
    def outcome(state: int) -> str:
        """Empty if the program's debug information does not say.

        gdb cannot find a type by a name with a lambda in it. So the state's type is taken from the
        `this` of its first virtual function.
        """
        block: Any = gdb.block_for_pc(number_at(number_at(state)))  # Its stub cannot be iterated.
        types = [symbol.type.target() for symbol in block or () if symbol.name == "this"]
        for field in types[0].fields() if types else ():
            if field.name in ("value_", "stored"):
                address = gdb.Value(state + field.bitpos // 8)
                return f", {address.cast(field.type.pointer()).dereference()}"
        return ""


def printer_for(value: gdb.Value) -> TaskPrinter | FuturePrinter | None:
    kind = kind_of(value)
    return TaskPrinter(value) if kind == "Task" else FuturePrinter(value) if kind else None


class Awaits(gdb.Command):
    """Print chains of awaits, the innermost task first.
Usage: bulkhead-awaits [FUTURE | TASK]
Without an argument, those of every job that has begun. Given a Future or a SharedFuture, those
of its job. Given a Task, that task and those that await it."""

    def __init__(self) -> None:
        super().__init__("bulkhead-awaits", gdb.COMMAND_STACK, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            gdb.write(self.report(argument.strip()))
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None

    @staticmethod
    def report(argument: str) -> str:
        layout = Layout()
        if not argument:
            return "".join(job.report() for job in Job.all(layout)) or "No job is under way.\n"
        value = gdb.parse_and_eval(argument)
        if value.type.strip_typedefs().code in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF):
            value = value.referenced_value()
        if kind_of(value) in ("Future", "SharedFuture"):
            job = job_of(layout, value)
            return job.report() if job else "It is not the future of a job that is under way.\n"
        if kind_of(value) != "Task":
            raise gdb.GdbError(f"{argument} is no bulkhead::Task, Future or SharedFuture.")
        task = Task.in_frame(layout, pointer_in(value))
        if not task or task.has_ended():
            return TaskPrinter(value).to_string() + "\n"
        return task.chain()


gdb.pretty_printers.append(printer_for)
Awaits()
