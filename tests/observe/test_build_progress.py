from toolscript.events import ImageBuildProgress
from toolscript.observe.watch import Watch


def test_a_build_is_logged_unless_a_listener_shows_it(caplog):
    heard = []
    Watch(heard.append)(ImageBuildProgress("heard"))
    Watch()(ImageBuildProgress("logged"))
    assert ([event.message for event in heard], caplog.messages) == (["heard"], ["logged"])
