"""What a test holds: each method of its `Trial`, made to block or to be awaited from the test's own loop."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

import pytest

from exotherm.testing.trial import NotReached, NotRun, Trial
from twin.errors import UserError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Handle:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.url, self.modbus_port, self.settings = trial.rig.url, trial.rig.modbus_port, trial.rig.settings

    def __repr__(self) -> str:
        return "plant"


def _blocking(
    method: Callable[Concatenate[Trial, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[_Handle, Arguments], Result]:
    @functools.wraps(method)
    def call(handle: _Handle, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        __tracebackhide__ = True
        try:
            return handle._trial.rig.run(method(handle._trial, *arguments, **options))
        except (UserError, NotReached) as error:
            raise error.with_traceback(None) from None
        except NotRun as reason:
            pytest.skip(str(reason))

    return call


def _awaited(
    method: Callable[Concatenate[Trial, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[_Handle, Arguments], Coroutine[Any, Any, Result]]:
    @functools.wraps(method)
    async def call(handle: _Handle, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        __tracebackhide__ = True
        try:
            return await asyncio.wrap_future(handle._trial.rig.submit(method(handle._trial, *arguments, **options)))
        except (UserError, NotReached) as error:
            raise error.with_traceback(None) from None
        except NotRun as reason:
            pytest.skip(str(reason))

    return call


class Plant(_Handle):
    read = _blocking(Trial.read)
    write = _blocking(Trial.write)
    call = _blocking(Trial.call)
    inject = _blocking(Trial.inject)
    clear_faults = _blocking(Trial.clear_faults)
    force = _blocking(Trial.force)
    release = _blocking(Trial.release)
    alarms = _blocking(Trial.alarms)
    step = _blocking(Trial.step)
    wait_for = _blocking(Trial.wait_for)
    trend = _blocking(Trial.trend)
    load = _blocking(Trial.load)
    snapshot = _blocking(Trial.snapshot)
    restore = _blocking(Trial.restore)
    wait_for_controller = _blocking(Trial.wait_for_controller)
    control = _blocking(Trial.control)
    protect = _blocking(Trial.protect)
    response = _blocking(Trial.response)
    prove = _blocking(Trial.prove)


class AsyncPlant(_Handle):
    read = _awaited(Trial.read)
    write = _awaited(Trial.write)
    call = _awaited(Trial.call)
    inject = _awaited(Trial.inject)
    clear_faults = _awaited(Trial.clear_faults)
    force = _awaited(Trial.force)
    release = _awaited(Trial.release)
    alarms = _awaited(Trial.alarms)
    step = _awaited(Trial.step)
    wait_for = _awaited(Trial.wait_for)
    trend = _awaited(Trial.trend)
    load = _awaited(Trial.load)
    snapshot = _awaited(Trial.snapshot)
    restore = _awaited(Trial.restore)
    wait_for_controller = _awaited(Trial.wait_for_controller)
    control = _awaited(Trial.control)
    protect = _awaited(Trial.protect)
    response = _awaited(Trial.response)
    prove = _awaited(Trial.prove)
