"""Cases whose invocations differ, of which one is stored in binary."""

import numpy as np

import zip_test_utils as z


def summing(rows):
    """Adds its input's rows to a variable, and gives the sum so far and the input negated."""
    x = z.drawn_operand("x", "float32", lambda: z.random_values("int32", [rows, 3]))
    handle = z.result("handle", "resource", [])
    old, part, new, negated = (z.result(name, "float32") for name in ("old", "part", "new", "negated"))
    nodes = [
        z.Node("VAR_HANDLE", [], [handle], z.builtin_options(sharedName="total")),
        z.Node("READ_VARIABLE", [handle], [old]),
        z.Node("SUM", [x, z.given_operand("axis", "int32", [0], const=True)], [part], z.builtin_options()),
        z.Node("ADD", [old, part], [new], z.builtin_options()),
        z.Node("ASSIGN_VARIABLE", [handle, new], []),
        z.Node("NEG", [x], [negated]),
    ]
    return z.Body([x], [new, negated], nodes)


@z.register_make_test_function()
def make_varied_tests(options):
    """The second signature has fewer outputs than the first."""

    def build_model(p):
        main, step, handle = summing(2), summing(1), z.result("handle", "resource", [])
        zeros = z.given_operand("zeros", "float32", np.zeros(3), const=True)
        clearing = [
            z.Node("VAR_HANDLE", [], [handle], main.nodes[0].options),
            z.Node("ASSIGN_VARIABLE", [handle, zeros], []),
        ]
        once = z.Node("CALL_ONCE", [], [], z.builtin_options(initSubgraphIndex=z.Body([], [], clearing)))
        calls, signatures = [z.Invoke(), z.Invoke()], {}
        if p["varies"] in ("shape", "both"):
            calls.insert(1, z.Invoke({main.inputs[0]: lambda: z.random_values("int32", [7, 3])}))
        if p["varies"] in ("signature", "both"):
            calls.insert(1, z.Invoke(signature="step"))
            signatures["step"] = z.Body(step.inputs, step.outputs[:1], step.nodes[:-1])
        return z.DirectModel(main.inputs, main.outputs, [once, *main.nodes], invocations=calls, signatures=signatures)

    grids = [{"varies": ["nothing", "shape", "signature", "both"]}]
    z.make_zip_of_models(options, grids, build_model, binary=lambda p: p["varies"] == "both")
