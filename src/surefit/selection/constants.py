"""Every constant that changes which model is chosen, with the reason for its value.

docs/scoreboard.md has the measurements: benchmarks/scoreboard.py and real.py repeat them.
"""

# ---- Comparing candidates

# Within this many standard errors of the lowest score, the more convex and then the simpler penalty
# wins. A whole standard error gives away more than it protects.
CLOSE = 0.5
# The same for the empty model. The lowest score is the best of hundreds, and is ahead by luck. At
# 0.75, pure noise gives a model in up to 37% of draws; at 1.15, weak signals lose up to 32% in
# risk.
CLOSE_FOR_EMPTY = 1.0
FEW_ROWS = 4  # that standard error is widened by this over n
# A penalty is not scored if a neighbour on the way to it is so many standard errors behind.
FAR_BEHIND = 1.0
# With groups or several outputs, ridge is a candidate up to so many coefficients. Beyond that
# several outputs get only the lasso: on real tables the elastic net took longer and gained little.
MOST_RIDGE_BLOCKS = 300

# ---- Following a path

STRETCH = 10  # lambdas between two looks at the scores
STRETCH_COLUMNS = 500  # or, for a likelihood, as many as have so many active columns in all
# But in a small problem a look costs as much as lambdas with so many rows times active columns; and
# a tall table of so many entries is solved to the end at once.
STRETCH_WORK, SMALL_TABLE = 200_000, 100_000
# A model that spends this share of the rows' df is saturated. No estimate of its error is reliable.
SATURATED = 0.9
# A dip at more df than this share of the rows counts only if it clearly beats the empty model.
MOST_WITHOUT_SIGNAL = 0.25
# The score has clearly turned up when, this many lambdas after its lowest, it is higher by more
# than RISE times what that many df can gain by chance, and the model has grown by GROWTH df.
SETTLING, RISE, GROWTH = 4, 3, 10
STEEP = 2  # a rise of this many times that needs no lambdas to settle
# A default grid is carried on while a stretch of it gains more than this many df are worth.
WORTHWHILE = 0.01

# ---- Draws and folds

# A large step smooths over the jumps that happen to lie near this y, which is what makes it choose
# well. It also reads high, so the figures that users see come from a small one, whose bias grows as
# the square of the step and whose noise as the inverse.
CHOOSING_STEP, CHOOSING_DRAWS = 0.7, 10
REPORTING_STEP, REPORTING_DRAWS = 0.15, 10
REPORTING_TOLERANCE = 1e-3  # their certificate: a fiftieth of what the noise does to a gradient
# A draw's relative error falls with the size of the model: this many columns in all are enough.
REPORTING_COLUMNS, FEWEST_DRAWS = 1200, 4
FOLDS = 10
FOLD_BYTES = 1.5e9  # folds that take more are solved in batches
# With neither a penalty nor a criterion named, folds and draws serve only to rank the candidates.
# They are solved to this certificate, which moves a score by far less than its noise; they visit
# one in so many default lambdas; and from so many rows on, half as many folds will do. Folds that
# are cheap in any case are spared all this.
ROUGH_TOLERANCE, FOLD_STRIDE, DRAW_STRIDE, ROWS_FOR_FEWER_FOLDS = 1e-2, 3, 2, 200
# Folds in time train on at least this share of the rows.
LEAST_PAST = 0.5

# ---- The noise

# Least squares is used if it leaves this many df, or this share of the rows.
ENOUGH_DF, ENOUGH_SHARE = 50, 0.25
# Below this share of y's variance, RSS from G is mostly rounding.
GRAM_RESOLUTION = 1e-8
# The prior probability that the strong predictors are all there is. With less, the estimate runs
# low for sparse signals; with more, high for dense ones.
NOTHING_ELSE = 0.4
# A spectrum takes n^3 steps. Past this many rows it would be most of a fit, and the lasso suffices.
LARGEST_SPECTRUM = 2500
# GCV has chance dips where few df are left. This many of its standard errors keep clear of them.
DEEP_FIT_MARGIN = 4
LEAST_LEFT = 0.1  # share of the df that a fit must leave for its residuals to count

# ---- Where SURE gives way to cross-validation

# Noise weighted by leverage is this many times the plain average, by SURELY standard errors.
MISLEADING, SURELY = 1.2, 1.0
# Leverage is judged from this many columns' squares, and residuals from about this many rows.
ENOUGH_COLUMNS, ENOUGH_ROWS = 200, 5000
# A likelihood is replaced by its quadratic model if each column has so many events and rows, and
# the columns are no more than this.
EVENTS_PER_COLUMN, ROWS_PER_COLUMN, MOST_MODELLED = 1, 5, 1500
# Huber's loss is quadratic for most rows, and needs fewer.
ROBUST_ROWS_PER_COLUMN = 1.5
# The model is refused if the rows' variances at the winner add up to less than this for each df.
# Near separation a few rows carry the fit, and SURE charges too little for them.
INFORMATION_PER_DF = 1.5
# The model is refused if it misjudges the winner's deviance by more than this many df are worth,
# and by more than this share of what the winner gains over the empty model.
MODEL_ERROR, MODEL_ERROR_SHARE = 1, 0.01
EXPANSIONS = 3  # tries at a model, each about the last one's winner

# ---- Dependent rows

# Rows with the same predictors are twins if their responses differ by less than this share of the
# noise variance, they are this share of all rows, and no more than so many agree on average.
TWIN_NOISE, TWIN_SHARE, MOST_TWINS = 0.25, 0.05, 10
# Residuals follow the row order if neighbours correlate by this much, and by so many standard
# errors. Of independent rows, about one table in three million passes for that.
SERIAL_CORRELATION, SERIAL_ERRORS = 0.25, 5

# ---- Single rows

# A value is wild if it lies this many times as far out as the next, and so many standard deviations
# of the others from their mean: the root of the rows, when it holds half of all the squares, but
# within these limits.
WILD_GAP, LEAST_WILD, SURELY_WILD = 2.5, 8, 20
MOST_WILD = 3  # in one column. More than that are a heavy tail.
FEWEST_ROWS = 30  # in a table whose single rows can be told from the rest
