"""The product's processes, and what each is allowed to know."""

from dataclasses import dataclass

from twin.config.secrets import ensure_passwords
from twin.config.sections.history import HistorySettings
from twin.config.sections.model import ModelSettings
from twin.config.settings import Passwords, Settings
from twin.tags.declarations import User


@dataclass(frozen=True)
class Role:
    """`exotherm NAME` awaits `serve(settings)` of `module` until cancelled. It gets the passwords of `users`."""

    name: str
    module: str
    users: tuple[User, ...] = ()
    restart_s: float = 0.5
    is_server: bool = False

    def narrow(self, settings: Settings) -> Settings:
        """The settings without the secrets of other processes. The twin alone knows the scenario and the seed.

        A supervisor that has a plant of its own is not given the true one.
        """
        own = Passwords(**{user.value: getattr(settings.passwords, user.value) for user in self.users})
        hidden: dict[str, object] = {"passwords": own}
        if not self.is_server:
            hidden |= {"scenario": None, "seed": None, "history": HistorySettings()}
        hidden |= {"plant": settings.believed_plant} if self is SUPERVISOR else {"model": ModelSettings()}
        return settings.model_copy(update=hidden)


def with_passwords(settings: Settings) -> Settings:
    """With every user's password, for `Role.narrow` to share out. Those that are missing are generated."""
    passwords = Passwords.model_validate({user.value: text for user, text in ensure_passwords(settings).items()})
    return settings.model_copy(update={"passwords": passwords})


TWIN = Role("twin", "twin.live.process", tuple(User), is_server=True)
SHADOW = Role("shadow", "exotherm.shadow.process", tuple(User), is_server=True)
# It comes back after the watchdog's time, so that its death always latches a trip and is never a race.
INTERLOCK = Role("interlock", "interlock.process", (User.INTERLOCK,), restart_s=2.0)
SUPERVISOR = Role("supervisor", "supervisor.live.process", (User.SUPERVISOR,))
CONSOLE = Role("console", "exotherm.console.process")

ROLES = {role.name: role for role in (TWIN, SHADOW, INTERLOCK, SUPERVISOR, CONSOLE)}
