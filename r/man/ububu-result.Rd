\name{ububu-result}
\alias{ububu-result}
\alias{print.ububu}
\alias{summary.ububu}
\alias{as.data.frame.ububu}
\alias{as_draws.ububu}
\title{The result of a run}
\description{
A list with the fields of the command's result JSON, such as \code{status},
\code{messages} and \code{log_evidence}. If the run asked for them,
\code{draws} is an array of iterations by chains by variables, which
\code{posterior::as_draws} converts.
}
\usage{
\method{print}{ububu}(x, ...)

\method{summary}{ububu}(object, ...)

\method{as.data.frame}{ububu}(x, ...)
}
\arguments{
\item{x, object}{A result.}
\item{...}{Passed on by \code{as.data.frame}, and otherwise ignored.}
}
\value{
\code{summary} and \code{as.data.frame} give a row for each quantity.
\code{mean} is unbiased, and \code{se} is its Monte Carlo error. \code{sd} and
the quantiles \code{q_low}, \code{median} and \code{q_high} are consistent.
}
