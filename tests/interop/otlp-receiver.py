"""An OTLP/HTTP receiver on the official messages. It prints its port, and then each export as a line of JSON."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = (
            ExportTraceServiceRequest()
            if self.path == "/v1/traces"
            else ExportMetricsServiceRequest()
        )
        message.ParseFromString(self.rfile.read(int(self.headers["content-length"])))
        print(
            json.dumps({"team": self.headers["x-team"], **MessageToDict(message)}),
            flush=True,
        )
        self.send_response(200)
        self.end_headers()


server = HTTPServer(("127.0.0.1", 0), Receiver)
print(json.dumps({"port": server.server_port}), flush=True)
server.serve_forever()
