from toolscript import Sandbox, Tool

NAMES = ["list-items", "list_items", "docs.find", "3d_view", "import", "sum"]
KEYS = ["from", "class", "x-id", "self", "name", "timeout"]


def echo(name):
    schema = {"type": "object", "properties": {key: {"type": "integer"} for key in KEYS}}
    return Tool(name=name, description="", input_schema=schema, function=lambda **given: [name, given])


def test_awkward_names_reach_their_own_functions_with_the_original_keys():
    program = (
        "tools = [list_items_2, list_items, docs_find, _3d_view, import_, sum_]\n"
        "[await each(from_=0, class_=1, x_id=2, self=3, name=4, timeout=sum([2, 3])) for each in tools]"
    )
    with Sandbox(map(echo, NAMES), backend="local") as box:
        run = box.run(program)
    assert run.value == repr([[name, {key: place for place, key in enumerate(KEYS)}] for name in NAMES])
