\name{brm}
\alias{brm}
\alias{update.ububu_brmsfit}
\title{Fit a brms model}
\description{
Runs the Stan program that \pkg{brms} writes, and returns a \code{brmsfit}.
It needs CmdStan, as \code{\link{stan}} does.
}
\usage{
brm(formula, data, ..., precision = NULL, evidence = FALSE, options = list())

\method{update}{ububu_brmsfit}(object, ...)
}
\arguments{
\item{formula, data, ...}{The arguments of \code{brms::brm}, or of its
\code{update} method. \code{chains}, \code{iter}, \code{warmup} and \code{thin}
only set the number of draws, and \code{cores} the number of threads.
\code{backend}, \code{control}, \code{future}, \code{opencl},
\code{stan_model_args} and \code{threads} are ignored.}
\item{precision}{The largest standard error wanted, in posterior sds. The
default is 0.01.}
\item{evidence}{Whether to estimate the log marginal likelihood, which needs
proper priors.}
\item{options}{Further options, as for \code{\link{stan}}.}
\item{object}{A fit from this function.}
}
\value{
A \code{brmsfit}, whose methods report on its draws. Its element \code{ububu}
is a \link[=ububu-result]{result} with the unbiased means, under the names that
\pkg{brms} gives.
}
\examples{
\dontrun{
fit <- ububu::brm(count ~ Trt + (1 | patient), brms::epilepsy, poisson())
summary(fit$ububu)
}
}
