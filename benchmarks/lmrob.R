# Seconds and coefficients of robustbase::lmrob on each file of rows (X, y), after one run to warm up.
library(robustbase)
paths <- commandArgs(TRUE)
for (path in c(paths[1], paths)) {
  data <- as.matrix(read.csv(path, header = FALSE))
  X <- data[, -ncol(data)]
  y <- data[, ncol(data)]
  seconds <- system.time(fit <- lmrob(y ~ X))[["elapsed"]]
  cat(seconds, coef(fit), "\n")
}
