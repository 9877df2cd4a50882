"""The safety program under test, written as it would be for a PLC: raw counts and contacts in, solenoids out.

It knows nothing of Exotherm. Its places are those of io-list.csv, and every output is de-energised to trip.
"""

LOWEST_GOOD, HIGHEST_GOOD = 3600, 21000  # in µA; NAMUR NE 43 keeps what lies beyond for a failed transmitter


def scaled(counts, low, high):
    """None if the transmitter has failed."""
    return low + (high - low) * (counts - 4000) / 16000 if LOWEST_GOOD < counts < HIGHEST_GOOD else None


class Trip:
    """An on-delay timer, and a latch behind it."""

    def __init__(self, delay_ms, latching=True):
        self.delay_ms, self.latching = delay_ms, latching
        self.elapsed_ms, self.stood, self.tripped = 0, False, False

    def __call__(self, cause, step_ms, reset):
        self.elapsed_ms = self.elapsed_ms + step_ms if cause and self.stood else 0
        self.stood = cause
        if cause and self.elapsed_ms >= self.delay_ms:
            self.tripped = True
        elif not cause and (reset or not self.latching):
            self.tripped = False
        return self.tripped


class Program:
    def __init__(self):
        self.temperature, self.pressure, self.level = Trip(1000), Trip(0), Trip(2000)
        self.agitator, self.dead_head, self.emergency = Trip(5000), Trip(10_000, latching=False), Trip(0)
        self.clock_ms = 0

    def scan(self, analogue, contacts, clock_ms):
        step_ms, self.clock_ms = max(clock_ms - self.clock_ms, 0), clock_ms
        level_ok, no_emergency, stirring, pumping, shut, reset, level_key, agitator_key = contacts

        # Two out of three, in which a failed transmitter votes to trip.
        celsius = [scaled(counts, 0, 160) for counts in analogue[0:3]]
        hot = self.temperature(sum(each is None or each >= 80 for each in celsius) >= 2, step_ms, reset)
        # One out of two, from which a failed transmitter is left out.
        kilopascals = [each for counts in analogue[3:5] if (each := scaled(counts, -100, 400)) is not None]
        pressed = self.pressure(not kilopascals or max(kilopascals) >= 100, step_ms, reset)
        full = self.level(not level_ok and not level_key, step_ms, reset)
        unstirred = self.agitator(not stirring and not shut and not agitator_key, step_ms, reset)
        dead_headed = self.dead_head(pumping and shut, step_ms, reset)
        stopped = self.emergency(not no_emergency, step_ms, reset)

        cool = hot or pressed or stopped
        stop_dosing = cool or full or unstirred
        stop_charging = pressed or stopped or full
        return [not stop_dosing, not stop_charging, not cool, not cool, not (stop_dosing or dead_headed), stop_dosing]
