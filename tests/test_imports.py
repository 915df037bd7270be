import graphlib

import grimp


def test_no_modules_import_each_other_even_inside_a_function():
    graph = grimp.build_graph("tracer", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(graphlib.TopologicalSorter(imports).static_order()) == graph.modules
