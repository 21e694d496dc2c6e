"""NeuroWorld with the additions that helped on `val`. Each is a setting: see `settings.PLUS`."""

from neuroworld.models import neuroworld


class Model(neuroworld.Model):
    pass
