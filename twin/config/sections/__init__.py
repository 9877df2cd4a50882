"""The sections of the settings that stand by themselves."""
