"""Makes each member of a mixed ensemble both lead and follow."""

from .lab import Ensemble
from .tree import assert_same_trees


def assert_each_member_leads(ensemble: Ensemble) -> None:
    """For three members. The one with the newest write must win, so each in turn is given it."""
    for chosen in ensemble.servers:
        behind, helper = (server for server in ensemble.servers if server is not chosen)
        behind.kill()
        ensemble.leader()
        chosen.connect().create(f"/led-by-{chosen.myid}")
        helper.kill()
        behind.launch()
        assert ensemble.leader() is chosen
        assert ensemble.start().leader() is chosen
        assert_same_trees(ensemble.servers)
