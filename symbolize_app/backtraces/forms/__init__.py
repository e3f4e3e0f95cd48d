"""One module for each way that programs print a backtrace."""

from symbolize_app.backtraces.forms import (
    abseil,
    ceph,
    envoy,
    glibc,
    go,
    markup,
    mongodb,
    rust,
    sanitizer,
    seastar,
)

# Ceph's and Envoy's frames end as glibc's do, so they come before it.
FORMS = tuple(
    each.FORM
    for each in (go, markup, mongodb, seastar, sanitizer, rust, abseil, envoy, ceph, glibc)
)
