"""Where files come from: `local` for this machine, `server` for HTTP and S3."""
