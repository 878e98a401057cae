\name{binary}
\alias{binary}
\title{Find the ububu command}
\description{
Takes the option \code{ububu.binary}, or else the environment variable
\env{UBUBU_BINARY}, or else looks on the \env{PATH}. If there is no command,
the error says how to get it.
}
\usage{
binary()
}
\value{The path of the command.}
\examples{
try(ububu::binary())
}
