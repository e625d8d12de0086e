"""One path by adelie or skglm, for benchmarks/groups.py, in the current folder.

Their penalties are on the coefficients, so the groups, all of one size, are centred and made
orthonormal for them. As for grpreg, glmnet and surefit, that is inside the timing.
"""

import sys
import time
import warnings

import numpy as np

peer, family, tol = sys.argv[1], sys.argv[2], float(sys.argv[4])
groups, lambdas = np.fromfile("groups.bin").astype(int), np.fromfile("lambdas.bin")
X = np.fromfile("X.bin").reshape(len(groups), -1).T
y, starts = np.fromfile("y.bin").reshape(-1, len(X)).T, np.unique(groups, return_index=True)[1]
if family == "multinomial":
    y = np.eye(int(y.max()) + 1)[y[:, 0].astype(int)]
outputs, size = y.shape[1], len(groups) // len(starts)
weights = np.full(len(starts), np.sqrt(size))


def orthonormal():
    """The new columns, and for each group the matrix that turns the old into them."""
    blocks = (X - X.mean(axis=0)).T.reshape(-1, size, len(X))
    turns = np.linalg.inv(np.linalg.cholesky(blocks @ blocks.transpose(0, 2, 1) / len(X)))
    return (turns @ blocks if size > 1 else turns * blocks).reshape(-1, len(X)).T, turns


def by_adelie(Z, lambdas):
    import adelie

    loss = getattr(adelie.glm, family.replace("mgaussian", "multigaussian"))
    loss = loss(np.ascontiguousarray(y if outputs > 1 else y[:, 0]))
    tight = {"tol": tol, "irls_tol": tol, "max_iters": 10**8} if tol else {}
    return adelie.grpnet(
        Z, loss, groups=starts, penalty=weights, early_exit=False, lmda_path=lambdas / outputs,
        progress_bar=False, **tight,
    ).betas  # fmt: skip


def by_skglm(Z, lambdas):
    from scipy import sparse
    from skglm import datafits, penalties, solvers
    from skglm.utils.jit_compilation import compiled_clone

    layout = np.append(starts, len(groups)).astype(np.int32), np.arange(len(groups), dtype=np.int32)
    is_binary = family == "binomial"
    own = 2 * y[:, 0] - 1 if is_binary else y[:, 0] - y.mean()
    loss = compiled_clone(
        (datafits.LogisticGroup if is_binary else datafits.QuadraticGroup)(*layout)
    )
    penalty = compiled_clone(penalties.WeightedGroupL2(lambdas[0], weights, *layout))
    solver = (solvers.GroupProxNewton if is_binary else solvers.GroupBCD)(fit_intercept=is_binary)
    coef, fitted, path = np.zeros(len(groups) + is_binary), np.zeros(len(Z)), []
    for penalty.alpha in lambdas:
        coef = solver.solve(Z, own, loss, penalty, coef, fitted)[0]
        path.append(coef[: len(groups)].copy())
    return sparse.csr_array(path)


warnings.simplefilter("ignore")
solve, times = globals()[f"by_{peer}"], []
solve(orthonormal()[0], lambdas[:3])  # to import and compile
while len(times) < 3 and sum(times) < 0.5:
    start = time.perf_counter()
    Z, turns = orthonormal()
    path = solve(Z, lambdas)
    times.append(time.perf_counter() - start)
coef = path.toarray().reshape(-1, len(starts), size, outputs)
np.einsum("lgik,gij->lkgj", coef, turns, order="C").tofile("coef.bin")
print(min(times))
