"""Why a debug file or an executable could not be had."""

from symbolize_app.debuginfo.problems import Fault, Missing
from symbolize_app.report.wording.sentences import Sentences

_LOGIN = "run `aws sso login` or set new ones, and check $AWS_PROFILE"
_OTHER_CACHE = "name another folder with --cache"

SENTENCES: Sentences = {
    Fault.ABOUT: "{name}: {artifact}: {causes}",
    Fault.NOT_FOUND: "not found on {server}",
    Fault.REFUSED: "{server} refused access ({status}); "
    "put credentials in $DEBUGINFOD_HEADERS_FILE, or check those",
    Fault.REFUSED_WITHOUT_HEADERS: "{server} refused access ({status}); "
    "it gets your credentials only if you name it with --server",
    Fault.TOO_LARGE_TO_SEND: "the file is too large for {server} to send ({status})",
    Fault.ODD_STATUS: "{server} answered {status}; check that it is a debuginfod server",
    Fault.FAILING: "{server} is failing ({status}); try later",
    Fault.RATE_LIMITED: "{server} is limiting requests ({status}); try later",
    Fault.LONG_WAIT: "{causes} (it asks for {seconds:.0f} s)",
    Fault.UNREACHABLE: "cannot reach {server}: {cause}; {advice}",
    Fault.PROXY_LOGIN: "the proxy for {server} wants a login (407); "
    "put user:password@ in $HTTP_PROXY",
    Fault.STALLED: "{server} sent nothing for {seconds:g} s; "
    "check the network and run again, or raise $DEBUGINFOD_TIMEOUT",
    Fault.CUT: "the connection to {server} keeps being cut; run again to go on",
    Fault.ENDLESS_REDIRECTS: "{server} redirects without end; check the URL and any login",
    Fault.INSECURE_REDIRECT: "{server} redirects to an insecure or non-HTTP address; "
    "tell its owner",
    Fault.WRONG_FILE: "{server} sent the wrong file ({what}); check the URL and any proxy or login",
    Fault.CHANGED: "the file on {server} changed during the download; run again",
    Fault.OVER_MAX_SIZE: "the file on {server} is too large ({size}, over the limit of {limit}); "
    "raise $DEBUGINFOD_MAXSIZE{otherwise}",
    Fault.OVER_MAX_TIME: "the download from {server} took over {seconds:g} s; "
    "raise $DEBUGINFOD_MAXTIME{otherwise}",
    Fault.CACHE_FULL: "cannot write to the cache: the disk is full{need}; "
    f"free some space, run `symbolize cache clear` or {_OTHER_CACHE}",
    Fault.CACHE_UNWRITABLE: f"cannot write to the cache: {{cause}}; {_OTHER_CACHE}",
    Fault.NO_AWS: "{server} needs the aws command; install the AWS CLI",
    Fault.AWS_BROKEN: "the aws command does not start; reinstall it",
    Fault.AWS_FAILED: "aws could not read {server}; -v shows what it said",
    Fault.AWS_EXPIRED: f"the AWS credentials for {{server}} have expired; {_LOGIN}",
    Fault.AWS_NO_CREDENTIALS: f"there are no valid AWS credentials for {{server}}; {_LOGIN}",
    Fault.AWS_REFUSED: "{server} refused access, as S3 also does for a missing build unless you "
    "may list the bucket; check $AWS_PROFILE",
    Fault.NO_BUCKET: "{server}: no such bucket; check the URL",
    Missing.SEVERAL: "{causes}",
    Missing.NOT_ON_SERVERS: "no {what} on {servers} (404); the build may have expired",
    Missing.OFFLINE: "no {what} in the cache; run without --offline",
    Missing.STRIPPED: "only a stripped file was found",
    Missing.UNUSABLE: "the file that was found for this build ID cannot be used: {why}",
    Missing.NO_SERVER: "no {what} with this build ID on this machine; name a server with --server",
    Missing.NOT_IN_FOLDER: "no {what} with this build ID in the file:// folder",
    Missing.NONE_GIVEN: "if you have the {what}, pass it with --symbols",
    Missing.NOT_AMONG_GIVEN: "this build's {what} is not under --symbols",
    Missing.TOO_SLOW: "its download was too slow to wait for; run again to go on",
    Missing.NO_SUPPLEMENT: "its dwz file {build_id} is missing: {causes}",
}
