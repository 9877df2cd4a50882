"""The controller under test: a temperature cascade and a flow loop. It knows nothing of how its I/O travels."""

import math


class PI:
    """OP = gain·error + reset. The reset follows what the output achieved, so it cannot wind up."""

    def __init__(self, gain, reset_s, low, high):
        self.gain, self.reset_s, self.low, self.high = gain, reset_s, low, high
        self.reset = self.output = 0.0

    def track(self, error, output):
        self.reset, self.output = output - self.gain * error, output

    def control(self, error, step_s, achieved=None):
        self.reset += ((self.output if achieved is None else achieved) - self.reset) * min(step_s / self.reset_s, 1)
        self.output = min(max(self.gain * error + self.reset, self.low), self.high)
        return self.output


class Cascade:
    """Call it once for each frame. It returns the commands of the coolant valve and the feed valve, in %."""

    RAMP_K_S = 5 / 60
    FILTER_S = 0.5

    def __init__(self, master_gain=6.0):
        self.master = PI(master_gain, 180, 285, 330)
        self.slave = PI(-20, 18, 0, 100)
        self.flow = PI(0.4, 1.2, 0, 100)
        self.run = self.time_s = self.filtered = self.setpoint = None

    def __call__(self, frame):
        reactor, jacket, feed = frame["TIC101.PV"], frame["TIC102.PV"], frame["FIC101.PV"]
        if math.isnan(reactor + jacket + feed):
            self.run = None
            return 100.0, 0.0
        if not frame["Controller.Active"] or frame["Sim.Run"] != self.run:
            # Until it has the valves it follows them, so that it takes over without a bump.
            self.run, self.time_s, self.filtered, self.setpoint = frame["Sim.Run"], frame["Sim.Time"], reactor, reactor
            self.master.track(0, jacket)
            self.slave.track(0, frame["TIC102.OP"])
            self.flow.track(frame["FIC101.SP"] - feed, frame["FIC101.OP"])
            return self.slave.output, self.flow.output

        step_s, self.time_s = frame["Sim.Time"] - self.time_s, frame["Sim.Time"]
        self.filtered += (reactor - self.filtered) * step_s / (self.FILTER_S + step_s)
        most = self.RAMP_K_S * step_s
        self.setpoint += min(max(frame["TIC101.SP"] - self.setpoint, -most), most)
        jacket_setpoint = self.master.control(self.setpoint - self.filtered, step_s, achieved=jacket)
        return self.slave.control(jacket_setpoint - jacket, step_s), self.flow.control(
            frame["FIC101.SP"] - feed, step_s
        )
