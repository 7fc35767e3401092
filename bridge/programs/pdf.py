"""Prints the text of a PDF as JSON. It runs as a process of its own, since a stranger's file can exhaust any reader."""

import contextlib
import json
import os
import resource
import sys
import threading
import time

MEMORY = 512 << 20
CPU_SECONDS = 5
MOST_PAGES = 300


def limit_this_process() -> None:
    def watch_memory() -> None:  # macOS does not keep to the limit, and counts this figure in bytes.
        while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < MEMORY:
            time.sleep(0.02)
        os.abort()

    if sys.platform == "darwin":
        threading.Thread(target=watch_memory, daemon=True).start()
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: CPU_SECONDS, resource.RLIMIT_AS: MEMORY}
    for kind, most in limits.items():
        with contextlib.suppress(ValueError):
            resource.setrlimit(kind, (most, most))


def read(path: str, wanted: int) -> tuple[str, str]:
    """Returns a little over `wanted` characters at most, and a remark. With no text, the remark says why."""
    import pypdfium2  # It is loaded only once the limits hold.

    pages: list[str] = []
    try:
        document = pypdfium2.PdfDocument(path)
        while len(pages) < min(len(document), MOST_PAGES) and sum(map(len, pages)) <= wanted:
            with contextlib.closing(document[len(pages)]) as page:
                pages.append(page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip())
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD
        return "", "it needs a password" if is_locked else "it is damaged or cut short"
    if not any(pages):
        return "", "it has no text, and may be a scan"
    remarks = []
    if len(pages) < len(document):
        remarks.append(f"Only {len(pages)} of its {len(document)} pages were read.")
    if "" in pages:
        remarks.append(f"{pages.count('')} page(s) have no text, and may be scans.")
    return "\n\n".join(filter(None, pages))[: wanted + 1], " ".join(remarks)


if __name__ == "__main__":
    limit_this_process()
    text, remark = read(sys.argv[1], int(sys.argv[2]))
    print(json.dumps({"text": text, "remark": remark}))
