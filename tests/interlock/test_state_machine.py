"""The latch, the watchdog and the reset under any order of events, against what the manual promises."""

import struct

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.simulated import HIGH_RATE, HIGH_TEMPERATURE, TABLE
from twin.config.scenario import Scenario
from twin.config.settings import bundled_plant
from twin.errors import Refused
from twin.live.links.safety import InterlockLink
from twin.simulation.simulation import Simulation
from twin.tags.declarations import Cause
from twin.tags.methods import truth_frame

PLANT = bundled_plant()
WATCHDOG_S = 1.5
DEMANDS = st.sampled_from([Cause.NONE, Cause.NONE, HIGH_TEMPERATURE, HIGH_RATE, HIGH_TEMPERATURE | HIGH_RATE])


def first(demand):
    """The reactor's two causes have their bits as their numbers."""
    return demand & -demand


class Interlocked(RuleBasedStateMachine):
    """`owed` maps each unanswered frame to when it was sent; `said` is the interlock's newest valid word."""

    def __init__(self):
        super().__init__()
        self.now_s, self.plant = 0.0, Simulation(PLANT, Scenario())
        self.link = InterlockLink(lambda: self.now_s, PLANT, self.plant.watched)
        self.session, self.silent, self.owed = None, False, {}
        self.first_out, self.said, self.unseen, self.permitted = Cause.NONE, Cause.NONE, Cause.NONE, False

    def collect(self):
        while self.link.outbox.queue:
            self.owed[struct.unpack(truth_frame(1), self.link.outbox.queue.popleft())[0]] = self.now_s

    @initialize()
    def start(self):
        self.attach()
        self.answer(0, Cause.NONE, True)

    @rule()
    def attach(self):
        session = object()
        if self.session and not self.silent:
            with pytest.raises(Refused, match="already has"):
                self.link.attach(session, "digest", "digest")
        else:
            self.link.attach(session, "digest", "digest")
            self.session, self.silent = session, False
            self.collect()

    @precondition(lambda self: self.session)
    @rule()
    def leave(self):
        self.link.left(self.session)
        self.session, self.permitted = None, False

    @rule()
    def scan(self):
        self.plant.scan(self.link.take_demand())
        self.link.send()
        self.collect()
        assert self.owed or self.silent
        self.first_out, self.unseen = self.first_out or first(self.unseen | self.said), Cause.NONE
        if self.first_out:
            assert (self.plant.read("FIC101.OP"), self.plant.read("TIC102.OP")) == (0, 100)

    @precondition(lambda self: self.session and self.owed)
    @rule(pick=st.integers(-1, 2), demand=DEMANDS, permissive=st.sampled_from([True, True, False]))
    def answer(self, pick, demand, permissive):
        frame = list(self.owed)[pick % len(self.owed)]
        self.link.answer(self.session, frame, demand, permissive)
        self.owed = {later: sent_s for later, sent_s in self.owed.items() if later > frame}
        self.said, self.unseen, self.permitted = demand, self.unseen | demand, permissive and not demand

    @precondition(lambda self: self.session)
    @rule(frame=st.integers(0, 5))
    def answer_a_frame_that_is_not_owed(self, frame):
        if frame not in self.owed:
            self.link.answer(self.session, frame, Cause.NONE, True)
            self.silent = False
            self.collect()

    @rule()
    def answer_as_a_stranger(self):
        with pytest.raises(Refused, match="Attach first"):
            self.link.answer(object(), max(self.owed, default=0), Cause.NONE, True)

    @rule(seconds=st.sampled_from([0.125, 0.25, 1.375, 1.5]))
    def wait(self, seconds):
        self.now_s += seconds
        overdue = any(self.now_s - sent_s >= WATCHDOG_S for sent_s in self.owed.values())
        assert self.link.watch() == overdue
        if overdue:
            self.plant.trip(Cause.HEARTBEAT_LOST)
            self.silent, self.owed, self.permitted, self.said = True, {}, False, Cause.NONE
            self.first_out = self.first_out or Cause.HEARTBEAT_LOST
        self.collect()
        assert self.owed or self.silent or seconds < 0.25, "a slowed plant must still test its interlock"

    @rule()
    def trip_by_hand(self):
        self.plant.trip(Cause.MANUAL)
        self.first_out = self.first_out or Cause.MANUAL

    @precondition(lambda self: self.first_out)
    @rule()
    def reset(self):
        if self.permitted:
            self.plant.reset(self.link.check_reset())
            self.first_out = self.unseen = Cause.NONE
        else:
            with pytest.raises(Refused, match="cannot be reset"):
                self.plant.reset(self.link.check_reset())

    @rule()
    def save_and_resume(self):
        self.plant = Simulation.restore(PLANT, self.plant.snapshot())

    @invariant()
    def the_latch_holds_the_first_cause(self):
        read = self.plant.read
        assert (read("SIS.Tripped"), read("SIS.FirstOut")) == (bool(self.first_out), TABLE.causes[self.first_out])

    @invariant()
    def only_a_live_interlock_permits_a_reset(self):
        assert self.link.permissive == self.permitted
        assert self.link.attached == bool(self.session and not self.silent)


TestInterlocked = Interlocked.TestCase
TestInterlocked.settings = settings(max_examples=60, stateful_step_count=40)
