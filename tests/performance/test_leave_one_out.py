import numpy as np
import pytest
from cases import simulate

import surefit as sf


@pytest.mark.parametrize("shape", [(25, 60), (12, 230), (25, 24), (40, 6)])
@pytest.mark.parametrize("lam", [1e-13, 1e-9, 1e-3])
def test_ridge_leave_one_out_is_that_of_refits_even_near_interpolation(shape, lam):
    (n, _), (X, y) = shape, simulate(*shape)
    Z, errors = X / X.std(axis=0), []
    for i in range(n):
        rest, others = np.delete(Z, i, axis=0), np.delete(y, i)
        left, values, right = np.linalg.svd(rest - rest.mean(axis=0), full_matrices=False)
        shrunk = (values > 1e-10) * values / (values**2 + n * lam)
        coef = (others - others.mean()) @ left * shrunk @ right
        errors.append((y[i] - others.mean() - (Z[i] - rest.mean(axis=0)) @ coef) ** 2)
    curve = sf.fit_path(X, y, "ridge", lambdas=[lam], tol=0.5).risk("loo")
    assert curve.values[0] == pytest.approx(np.mean(errors), rel=1e-6)
