import pytest

from xpusdk.mending.nearest import Vicinity
from xpusdk.sdk.tree import Entry, Tree

FILES = (
    "dnn/include/dnn/a.h dnn/so/libv_dnn.so blas/include/b.h blas/so/libv_blas.so fa/include/f.h"
)
GLOBS = ["dnn/include/*", "dnn/so/libv_dnn.so", "blas/include/*", "blas/so/*", "fa/include/*"]


@pytest.mark.parametrize(
    ("moves", "glob", "wanted"),
    [
        ({"fa/include": "fa/inc"}, "fa/include/*", "fa/inc/*"),
        ({"fa/include": "fa/api"}, "fa/include/*", "fa/api/*"),
        ({"fa/include": "flash/include"}, "fa/include/*", "flash/include/*"),
        ({"fa/include": "fa/a", "blas/include": "blas/a"}, "fa/include/*", "fa/a/*"),
        ({"dnn/include": "dnn/inc"}, "dnn/include/*", "dnn/inc/*"),
        ({"blas/include": "blas"}, "blas/include/*", "blas/*.h"),
        ({"blas/so": "blas/lib64"}, "blas/so/*", "blas/lib64/*"),
        ({"blas/so": "blas/lib", "blas/include": "blas/hdr"}, "blas/include/*", "blas/hdr/*"),
        ({"dnn/so": "lib [x]"}, "dnn/so/libv_dnn.so", "lib [[]x]/libv_dnn.so"),
        ({"libv_dnn.so": "libvdnn.so.2"}, "dnn/so/libv_dnn.so", "dnn/so/libvdnn.so.2"),
        # What is gone must not be taken from a neighbour.
        ({" fa/include/f.h": ""}, "fa/include/*", None),
        ({" fa/include/f.h": "", "blas/include": "blas/inc"}, "fa/include/*", None),
        ({"dnn/so/libv_dnn.so ": ""}, "dnn/so/libv_dnn.so", None),
        ({"blas/so/libv_blas.so ": ""}, "blas/so/*", None),
        ({"dnn/so": "dnn/stubs"}, "dnn/so/libv_dnn.so", None),
    ],
)
def test_the_best_guess(moves, glob, wanted):
    files, tree = FILES, Tree()
    for old, new in moves.items():
        files = files.replace(old, new.replace(" ", "~"))
    for path in files.split():
        tree.put(f"top/{path.replace('~', ' ')}", Entry("file"))
    found = Vicinity(tree, "top", GLOBS).instead_of(glob, wants_libraries="/so/" in glob)
    assert next(iter(found), None) == wanted
