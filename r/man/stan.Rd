\name{stan}
\alias{stan}
\title{Estimate the posterior of a Stan program}
\description{
Compiles a program once, with the CmdStan that \env{CMDSTAN} names or the
newest in \file{~/.cmdstan}, and estimates its parameters and transformed
parameters.
}
\usage{
stan(program, data = NULL, ..., init = NULL)
}
\arguments{
\item{program}{The path of a Stan file, or of a library that BridgeStan built.}
\item{data}{A named list, or the path of a JSON file. A single number is a
scalar, so write a vector of length one as \code{array(x)}.}
\item{...}{The command's options, as for \code{\link{fit}}.
\code{generated = TRUE} estimates the generated quantities too.}
\item{init}{Initial values on the constrained scale, in the same forms as
\code{data}.}
}
\value{A \link[=ububu-result]{result}.}
\examples{
\dontrun{
ububu::stan("model.stan", data = list(N = 3, y = c(2, 0, 5)), draws = 4000)
}
}
