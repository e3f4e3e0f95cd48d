"""The pprof model and its formats. Knows nothing of the network, tools or the terminal."""
