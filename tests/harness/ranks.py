"""Entries for the operators that hold a collective.

The suites see one rank's call. Its group argument is a Seat, which makes the other ranks' calls alongside, on
streams of their own in the same process.
"""

import contextlib
import functools
import os
from dataclasses import dataclass

from harness import device
from harness.aclnn import AclnnCall
from harness.catalog import operators
from harness.hccl import VARIABLES, at_once, hccl, join_as, new_stream, root_info
from harness.library import AclError, acl
from harness.quantized import UNSET, Call, exact, keyed
from harness.reference import map_tensors
from harness.tensors import upload

ON_950 = ("950", "910B", "910_93")  # the first takes the smallest groups and sizes
GROUP_PARAMETERS = ("group", "groupEp")
IN_A_JOB = "it takes two processes, so tests/distributed/client_table.py runs it"

groups = {}  # by size
client_seat = []  # in a job of torch.distributed: this process's rank, and the group's name


class Group:
    def __init__(self, size):
        os.environ.update({name: str(value) for name, value in VARIABLES.items() if name.startswith("HCCL")})
        device.stream()
        info = root_info()
        self.names = [f"rank {rank} of {size}" for rank in range(size)]
        self.comms = at_once(
            *(functools.partial(join_as, name, info, size, rank) for rank, name in enumerate(self.names))
        )
        self.streams = [new_stream(0) for _ in range(size)]

    @classmethod
    def of(cls, size):
        if size not in groups:
            groups[size] = cls(size)
        return groups[size]

    def wait(self):
        """A failure is the tested rank's to report. It ends the group, so the next call gets another."""
        try:
            for stream in self.streams:
                acl.aclrtSynchronizeStream(stream)
        except AclError:
            self.destroy()

    def destroy(self, first=0):
        """`first` has no call queued, so its leaving releases the ranks that wait for it."""
        del groups[len(self.names)]
        for comm in self.comms[first:] + self.comms[:first]:
            hccl("CommDestroy", comm)
        while self.streams:
            stream = self.streams.pop()
            with contextlib.suppress(AclError):
                acl.aclrtSynchronizeStream(stream)
            acl.aclrtDestroyStream(stream)


@dataclass
class Seat:
    """A rank's place in a group. `job` has every rank's arguments, unless the call is to be refused."""

    size: int
    rank: int = 0
    operator: str = ""
    formula: object = None
    job: tuple = ()

    def __repr__(self):
        return f"rank {self.rank} of {self.size}"

    @property
    def name(self):
        return client_seat[1] if client_seat else Group.of(self.size).names[self.rank]

    def encode(self):
        return self.name.encode()

    def call_of(self, rank, group):
        sizes = dict.fromkeys(("epWorldSize", "worldSize"), self.size)
        return {**dict.fromkeys(GROUP_PARAMETERS, group), **sizes, "epRankId": rank, **self.job[rank]}

    @functools.cached_property
    def values(self):
        return [Call(**call).mapped(exact) for call in self.job]

    def results(self, rank):
        return self.formula(self.values, Call(**self.job[rank]), rank)

    def placed(self, rank):
        """A rank's arguments on the device."""
        given = self.call_of(rank, Group.of(self.size).names[rank])
        results = iter(self.results(rank))

        def value_of(parameter):
            if not parameter.is_output:
                return given.get(parameter.name, UNSET.get(parameter.kind))
            result = next(results, None)
            return result and result.room()

        return [
            map_tensors(upload, value_of(parameter)) for parameter in operators()[self.operator].parameters
        ]

    @functools.cached_property
    def others(self):
        return {rank: self.placed(rank) for rank in range(len(self.job)) if rank != self.rank}

    def start_the_others(self):
        group, workspaces = Group.of(self.size), []
        device.awaited.append(lambda: (group.wait(), workspaces.clear()))
        for rank, arguments in self.others.items():
            call = AclnnCall(self.operator, arguments)
            try:
                workspaces.append(device.Buffer(call.prepare()))
                call.launch(workspaces[-1].address, workspaces[-1].size, group.streams[rank])
            except AclError:
                return group.destroy(first=rank)
            finally:
                call.release()
        return None


def seat_of(call):
    return call.group or call.groupEp


def ranked(name, formula, jobs, dtypes, client=None, bad=None, client_when=None, **fields):
    """Like harness.quantized.keyed, but `jobs(make)` yields lists with a dict for each rank.

    `formula(values, call, rank)` gets every rank's Call in fp64 and that rank's as given, and gives a tuple.
    The rank under test is drawn, unless the note `seat` names it. The client takes the jobs of two ranks.
    """

    def calls(make):
        for job in jobs(make):
            rank = job[0].get("seat", make.random.randrange(len(job)))
            seat = Seat(len(job), client_seat[0] % len(job) if client_seat else rank, name, formula, job)
            yield seat.call_of(seat.rank, seat)

    def own_results(_values, call):
        return seat_of(call).results(seat_of(call).rank)

    def suits_client(call):
        return seat_of(call).size == 2 and (not client_when or client_when(call))

    fields = {"client_when": suits_client, "no_client": IN_A_JOB} | fields
    return keyed(name, own_results, calls, dtypes, client, bad, **fields)
