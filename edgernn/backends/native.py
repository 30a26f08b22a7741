"""The C file that makes a model's standalone C into a library for Python's native stream."""

from edgernn.backends.plan import Plan
from edgernn.files import FIRMWARE


def binding_source(plan: Plan) -> str:
    """To be compiled on its own, beside the folder `src`. `runtime/native_library.py` calls what it exports."""
    model, prefix = plan.model, plan.name.upper()
    macros: dict[str, object] = {"MODEL(suffix)": f"{plan.name}##suffix"}
    if model.streams:
        graph = model.graphs[0]
        tokens = [port.kind == "token" for port in model.inputs]
        macros |= {
            "INPUT_SIZE": f"{prefix}_INPUT_SIZE",
            "OUTPUT_SIZE": f"{prefix}_OUTPUT_SIZE",
            "OUTPUT_PERIOD": max(graph.nodes[index].clock.period for index in graph.outputs.values()),
            "TAKES_TOKENS": int(all(tokens)),
            "TAKES_ONE_REAL_PORT": int(tokens == [False]),
        }
    else:
        ports = [f"ports[{index}]" for index in range(len(model.inputs + model.outputs))]
        steps = [f"steps[{index}]" for index in range(len(model.fewest_steps))]
        arguments = ports[: len(model.inputs)] + steps + ports[len(model.inputs) :]
        macros |= {"MAX_STEPS": plan.max_steps or 0, "RUN_ARGUMENTS": ", ".join(arguments)}
    definitions = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    files = ("library.c", "stepping.c" if model.streams else "running.c")
    bodies = [(FIRMWARE / "native" / name).read_text(encoding="utf-8") for name in files]
    return "\n".join([f'#include "src/{plan.name}.c"\n', definitions, *bodies])
