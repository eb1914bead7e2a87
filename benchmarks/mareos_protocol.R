# The MAREoS protocol with the R packages that the paper used, at their defaults.
#
#   Rscript mareos_protocol.R DATASETS SUBMISSION OUT.tsv
#
# It reads the folds that `evensite mareos export` prepared, so R is spared the harmonizer and the
# covariate regression, and the two sides' learners meet the same numbers.
suppressMessages({
  library(glmnet)
  library(randomForest)
  library(e1071)
  library(kernlab)
})
args <- commandArgs(trailingOnly = TRUE)
set.seed(1)

lasso <- function(x, y, new) predict(cv.glmnet(x, y, family = "binomial"), new, type = "class")
pairs <- function(x, train) {
  model.matrix(~ .^2, data.frame(scale(x, colMeans(train), apply(train, 2, sd))))[, -1]
}
learners <- list(
  "lasso" = lasso,
  "lasso-interactions" = function(x, y, new) lasso(pairs(x, x), y, pairs(new, x)),
  "random-forest" = function(x, y, new) predict(randomForest(x, y), new),
  "svm" = function(x, y, new) predict(svm(x, y), new),
  "gaussian-process" = function(x, y, new) predict(gausspr(x, y), new)
)

results <- NULL
for (file in list.files(args[2], "_submission.csv$")) {
  name <- sub("_submission.csv", "", file)
  sets <- read.csv(file.path(args[2], file))
  responses <- read.csv(file.path(args[1], paste0(name, "_response.csv")))
  y <- factor(responses$response[match(sets$id, responses$id)])
  x <- as.matrix(sets[, -(1:2)])
  tested <- startsWith(sets$set, "test")
  for (learner in names(learners)) {
    hit <- rep(NA, nrow(x))
    time <- system.time(for (fold in 1:10) {
      train <- sets$set == paste0("train_fold", fold)
      test <- sets$set == paste0("test_fold", fold)
      hit[test] <- as.character(learners[[learner]](x[train, ], y[train], x[test, ])) == y[test]
    })
    accuracy <- 100 * mean(tapply(hit[tested], y[tested], mean))
    results <- rbind(results, data.frame(dataset = name, learner, accuracy, cpu = sum(time[1:2])))
  }
}
write.table(results, args[3], sep = "\t", quote = FALSE, row.names = FALSE)
