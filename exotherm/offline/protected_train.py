"""The train with the interlock compiled in. Apart from `protected`, so that the reactor alone never loads it."""

from exotherm.offline.protected import interlock_demand
from twin.compiled import Array, kernel
from twin.train.scan import scan_train_and_record


@kernel
def protected_train_scans(values: Array, parameters: Array, recent: Array, count: int) -> None:
    for _ in range(count):
        scan_train_and_record(values, parameters, recent, interlock_demand(values, parameters, recent))
