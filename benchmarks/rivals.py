"""Install the peers, hand them a problem, and read back their time and coefficients."""

import json
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

HERE = Path(__file__).parent
HOME = HERE / ".peers"
# adelie pins an older NumPy, so it gets an environment of its own.
PACKAGES = {"python": ["pycasso", "skglm", "scikit-learn", "glum"], "adelie": ["adelie"]}
HOST = {
    "pycasso": "python", "skglm": "python", "sklearn": "python", "adelie": "adelie",
    "glmnet": "r", "grpreg": "r", "glm": "r", "glum": "python",
}  # fmt: skip
DEFAULT_TOL = {
    "pycasso": 1e-7,
    "glmnet": 1e-7,
    "adelie": 1e-7,
    "sklearn": 1e-4,
    "skglm": 1e-4,
    "grpreg": 1e-4,
    "glum": 1e-4,
}
DENSE_ONLY = ("pycasso", "grpreg")
LARGEST_MADE_DENSE = 5e7


def _install(host: str) -> Path:
    folder = HOME / host
    if not (folder / "installed").exists():
        if host == "r":
            packages = ["r-base", "r-glmnet", "r-grpreg", "r-survival"]
            command = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages]
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            command = [folder / "bin" / "pip", "install", "--quiet", *PACKAGES[host]]
        subprocess.run(command, check=True)
        (folder / "installed").touch()
    return folder / "bin"


@cache
def _worker(host: str) -> subprocess.Popen:
    programs = _install(host)
    if host == "r":
        command = [programs / "Rscript", HERE / "peers" / "worker.R"]
    else:
        peers = [peer for peer in HOST if HOST[peer] == host]
        command = [programs / "python", HERE / "peers" / "worker.py", *peers]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    if worker.stdout.readline().strip() != "ready":
        raise RuntimeError(f"The {host} peers did not start.")
    return worker


class Arena:
    """One data set, written where every peer can read it."""

    def __init__(
        self, X: np.ndarray | sparse.csc_array, y: np.ndarray, family: str, parameter: float = 0.0
    ) -> None:
        """`parameter` is Tweedie's power, the negative binomial's theta or Huber's threshold."""
        self.parameter = parameter
        self._temporary = tempfile.TemporaryDirectory()
        self.folder, self.shape, self.family = Path(self._temporary.name), X.shape, family
        self.is_sparse = sparse.issparse(X)
        self.has_dense = not self.is_sparse or X.shape[0] * X.shape[1] <= LARGEST_MADE_DENSE
        np.save(self.folder / "y.npy", y)
        y.T.tofile(self.folder / "y.bin")
        if self.has_dense:
            np.ascontiguousarray((X.toarray() if self.is_sparse else X).T).tofile(
                self.folder / "X.bin"
            )
        if self.is_sparse:
            sparse.save_npz(self.folder / "X.npz", sparse.csc_matrix(X), compressed=False)
            X.indices.astype(np.int32).tofile(self.folder / "rows.bin")
            X.indptr.astype(np.int32).tofile(self.folder / "starts.bin")
            X.data.tofile(self.folder / "values.bin")

    def peers(self, name: str, l1_ratio: float) -> list[str]:
        """Those that fit this penalty to this data, the likely fastest first."""
        if name == "ridge":
            return ["sklearn"]
        names = ["pycasso", "skglm", "grpreg"]
        if name == "elasticnet":
            names = ["glmnet", "adelie", "sklearn", "skglm"]
        elif name == "lasso":
            names = ["glmnet", "adelie", "pycasso", "sklearn", "skglm"]
        elif l1_ratio < 1:
            names = ["grpreg"]
        unable = set() if self.has_dense else set(DENSE_ONLY)
        if self.family != "gaussian":
            unable |= {"sklearn", "skglm"} | ({"pycasso"} if self.family == "cox" else set())
        return [peer for peer in names if peer not in unable]

    def run(
        self, peer, penalty, lambdas, cap, tol=0.0, folds=0
    ) -> tuple[float, sparse.csr_array | None]:
        """Seconds (infinite past `cap`, NaN on an error), and the path if it ended in time."""
        lambdas.tofile(self.folder / "lambdas.bin")
        job = {
            "peer": peer, "folder": str(self.folder), "family": self.family, "n": self.shape[0],
            "p": self.shape[1], "sparse": int(self.is_sparse and peer not in DENSE_ONLY),
            "penalty": penalty.name.replace("elasticnet", "lasso"), "l1_ratio": penalty.l1_ratio,
            "gamma": float(getattr(penalty, "gamma", 3)), "tol": tol, "folds": folds, "cap": cap,
            "parameter": self.parameter,
        }  # fmt: skip
        line = json.dumps(job)
        if HOST[peer] == "r":
            line = "list(" + ", ".join(f"{key} = {json.dumps(job[key])}" for key in job) + ")"
        worker = _worker(HOST[peer])
        print(line, file=worker.stdin, flush=True)
        seconds = float(next(row for row in worker.stdout if row.startswith("seconds")).split()[1])
        if not np.isfinite(seconds):
            return seconds, None
        stored = np.fromfile(self.folder / "coef.bin")
        rows, columns, values = stored[1:].reshape(3, -1)
        places = rows.astype(int), columns.astype(int)
        return seconds, sparse.csr_array((values, places), shape=(int(stored[0]), self.shape[1]))
