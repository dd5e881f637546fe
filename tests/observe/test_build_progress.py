from toolscript.events import ImageBuildProgress
from toolscript.observe.event_bus import EventBus


def test_a_build_is_logged_unless_a_listener_shows_it(caplog):
    heard = []
    EventBus(heard.append)(ImageBuildProgress("heard"))
    EventBus()(ImageBuildProgress("logged"))
    assert ([event.message for event in heard], caplog.messages) == (["heard"], ["logged"])
