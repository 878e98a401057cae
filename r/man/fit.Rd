\name{fit}
\alias{fit}
\title{Fit a Bayesian regression}
\description{
Estimates the posterior of a generalised linear model with varying effects.
The means are unbiased, and each has a Monte Carlo error.
}
\usage{
fit(formula, data, family = "gaussian", ..., predict = NULL)
}
\arguments{
\item{formula}{A formula or its text, such as \code{y ~ x + (1 | g)}. It can
use only the columns of \code{data}, and the command's own functions.}
\item{data}{A data frame, or the path of a table.}
\item{family}{The name of a family, or a family of R or \pkg{brms}.}
\item{...}{The command's options, with \code{_} for \code{-}, such as
\code{precision = 0.02}, \code{seed = 1} or \code{evidence = TRUE}.
\code{ububu fit --help} lists them. \code{draws} is a number of draws, or
\code{TRUE} for 4,000.}
\item{predict}{New rows, in the same form as \code{data}, whose expected
responses are estimated too.}
}
\value{A \link[=ububu-result]{result}.}
\examples{
\dontrun{
ububu::fit(breaks ~ wool + tension, warpbreaks, family = poisson())
}
}
