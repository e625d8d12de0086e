# One path by glmnet or grpreg, for benchmarks/groups.py, in the current folder.
suppressMessages({library(glmnet); library(grpreg)})
job <- as.list(setNames(commandArgs(TRUE), c("peer", "family", "penalty", "tol")))
read <- function(name) readBin(name, "double", file.size(name))
groups <- read("groups.bin"); lambdas <- read("lambdas.bin"); tol <- as.numeric(job$tol)
X <- matrix(read("X.bin"), ncol = length(groups))
y <- drop(matrix(read("y.bin"), nrow(X)))
solve <- function() {
  if (job$peer == "grpreg") {
    return(grpreg(X, y, groups + 1, penalty = job$penalty, family = job$family, lambda = lambdas,
                  eps = if (tol) sqrt(tol) / 100 else 1e-4, max.iter = 1e8))
  }
  glmnet(X, y, family = job$family, type.multinomial = "grouped", lambda = lambdas,
         thresh = if (tol) tol else 1e-7, maxit = 1e8)
}
times <- c()
while (length(times) < 3 && sum(times) < 0.5) {
  times <- c(times, system.time(fit <- suppressWarnings(solve()))[["elapsed"]])
}
coef <- if (job$peer == "grpreg") fit$beta[-1, ] else do.call(rbind, lapply(fit$beta, as.matrix))
writeBin(as.double(coef), "coef.bin")
cat(min(times))
