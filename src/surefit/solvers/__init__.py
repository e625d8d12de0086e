"""From a problem to coefficients: grids, working sets, path following and ridge."""
