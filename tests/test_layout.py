import graphlib

import grimp


def test_no_files_import_each_other():
    graph = grimp.build_graph("evalkit", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("evalkit.core.cases") < order.index("evalkit.cli.main")
