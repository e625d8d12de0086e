# Run glmnet and grpreg, with the protocol of worker.py. A job is a line of R code for a list.
suppressMessages({library(Matrix); library(glmnet); library(grpreg); library(survival)})

load_data <- function(job) {
  read <- function(name, what = "double") {
    file <- file.path(job$folder, name)
    readBin(file, what, file.size(file))
  }
  X <- if (job$sparse) {
    new("dgCMatrix", i = read("rows.bin", "integer"), p = read("starts.bin", "integer"),
        x = read("values.bin"), Dim = as.integer(c(job$n, job$p)))
  } else matrix(readBin(file.path(job$folder, "X.bin"), "double", job$n * job$p), job$n)
  y <- read("y.bin")
  if (job$family == "cox") y <- do.call(Surv, unname(as.data.frame(matrix(y, job$n))))
  list(X = X, y = y, lambdas = read("lambdas.bin"))
}

# glmnet takes these as objects. R has no Tweedie or negative binomial without other packages.
family_of <- function(job) {
  family <- quasipoisson()
  a <- job$parameter
  if (job$family == "gamma") return(Gamma(link = "log"))
  if (job$family == "tweedie") {
    family$variance <- function(mu) mu^a
    family$dev.resids <- function(y, mu, wt)
      2 * wt * (y^(2 - a) / ((1 - a) * (2 - a)) - y * mu^(1 - a) / (1 - a) + mu^(2 - a) / (2 - a))
  } else if (job$family == "negative_binomial") {
    family$variance <- function(mu) mu + mu^2 / a
    family$dev.resids <- function(y, mu, wt)
      2 * wt * (y * log(pmax(1, y) / mu) - (y + a) * log((y + a) / (mu + a)))
  } else return(job$family)
  family
}

unpenalized <- function(job, X, y) {
  if (job$family == "cox") return(coef(coxph(y ~ X, eps = job$tol, toler.chol = job$tol / 10)))
  coef(glm(y ~ X, family_of(job), epsilon = job$tol, maxit = 200))[-1]
}

solve_job <- function(job, X, y, lambdas) {
  if (job$peer == "glm") return(as.matrix(unpenalized(job, X, y)))
  if (job$peer == "glmnet") {
    tight <- job$tol > 0
    if (tight) glmnet.control(epsnr = job$tol, mxitnr = 1000)
    options <- list(family = family_of(job), alpha = job$l1_ratio, lambda = lambdas,
                    thresh = if (tight) job$tol else 1e-7, maxit = if (tight) 1e8 else 1e5)
    call <- function(f, ...) do.call(function(...) f(X, y, ...), c(options, list(...)))
    return(if (job$folds) call(cv.glmnet, nfolds = job$folds)$glmnet.fit$beta else call(glmnet)$beta)
  }
  options <- list(penalty = c(lasso = "grLasso", mcp = "grMCP", scad = "grSCAD")[[job$penalty]],
                  gamma = job$gamma, alpha = job$l1_ratio, lambda = lambdas, max.iter = 1e8,
                  eps = if (job$tol > 0) job$tol else 1e-4)
  call <- function(f, ...) do.call(function(...) f(X, y, ...), c(options, list(...)))
  if (job$family == "cox") return(call(grpsurv)$beta)
  fit <- if (job$folds) call(cv.grpreg, nfolds = job$folds)$fit else call(grpreg, family = job$family)
  fit$beta[-1, , drop = FALSE]
}

measure <- function(job, data) {
  times <- c()
  while (length(times) < 5 && sum(times) < 0.5) {
    start <- Sys.time()
    coef <- suppressWarnings(solve_job(job, data$X, data$y, data$lambdas))
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  entries <- mat2triplet(Matrix(coef, sparse = TRUE))
  writeBin(as.double(c(ncol(coef), entries$j - 1, entries$i - 1, entries$x)), file.path(job$folder, "coef.bin"))
  min(times)
}

small <- matrix(rnorm(200), 20)
invisible(mat2triplet(glmnet(small, small[, 1])$beta))
invisible(mat2triplet(Matrix(grpreg(small, small[, 1])$beta, sparse = TRUE)))
input <- file("stdin", "r")
cat("ready\n")
while (length(line <- readLines(input, 1))) {
  job <- eval(parse(text = line))
  data <- load_data(job)
  child <- parallel::mcparallel(measure(job, data))
  result <- parallel::mccollect(child, wait = FALSE, timeout = job$cap + 1)[[1]]
  if (is.null(result)) {
    tools::pskill(child$pid, tools::SIGKILL)
    suppressWarnings(parallel::mccollect(child))
  }
  cat("seconds", if (is.null(result)) "inf" else if (is.numeric(result)) result else "nan", "\n")
}
