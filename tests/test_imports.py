"""`make lint` holds the layers and the tool's folders. This holds every single module."""

import graphlib

import grimp


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("tc_optimize", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("tc_optimize.probes.running.trial") < order.index("tc_optimize.skill.api")
