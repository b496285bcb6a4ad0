"""Appends each POST to /run/notices as a line of PATH BODY. It hangs up on the first, which must be sent again."""
import http.server
import socketserver


class Receiver(http.server.BaseHTTPRequestHandler):
    has_hung_up = False

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not Receiver.has_hung_up:
            Receiver.has_hung_up = True
            return
        with open("/run/notices", "ab") as notices:
            notices.write(self.path.encode() + b" " + body + b"\n")
        self.send_response(204)
        self.end_headers()


socketserver.TCPServer(("", 8099), Receiver).serve_forever()
