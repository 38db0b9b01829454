"""GStreamer's RTSP server on loopback, behind a password. Debian's own Python runs it, since that has the bindings.

usage: rtsp_server.py PORT USER PASSWORD PIPELINE

It prints its port, and serves the pipeline's element "pay0" at /live.
"""

import importlib
import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
GLib, Gst, Rtsp = (importlib.import_module(f"gi.repository.{name}") for name in ("GLib", "Gst", "GstRtspServer"))

port, user, password, pipeline = sys.argv[1:]
Gst.init(None)

factory = Rtsp.RTSPMediaFactory()
factory.set_launch(f"( {pipeline} )")
role = "viewer, media.factory.access=(boolean)true, media.factory.construct=(boolean)true"
factory.add_role_from_structure(Gst.Structure.new_from_string(role))

token = Rtsp.RTSPToken()
token.set_string("media.factory.role", "viewer")
authentication = Rtsp.RTSPAuth()
authentication.add_basic(Rtsp.RTSPAuth.make_basic(user, password), token)

server = Rtsp.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(authentication)
server.get_mount_points().add_factory("/live", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
