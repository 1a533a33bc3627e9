// Runs in a workspace, on IPv6's loopback alone. It tells what it was sent, and misbehaves on request.
import { createServer } from "node:http";

createServer(async (request, response) => {
  const { method, url, headers, socket } = request;
  if (url === "/echo") return request.pipe(response);
  if (url === "/endless") return response.write("first");
  if (url === "/garbage") return socket.end("not HTTP\r\n\r\n");
  if (url === "/status") return socket.end("HTTP/1.1 007 Odd\r\n\r\n");
  if (url === "/switch") {
    return socket.write("HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
  }
  if (url === "/cut") return socket.end("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf");
  if (url === "/file") {
    const head = "Content-Length: 2\r\nContent-Disposition: inline; filename=é";
    return socket.end(`HTTP/1.1 200 OK\r\n${head}\r\n\r\nok`, "latin1");
  }
  if (url === "/login") {
    const cookies = ["session=1; Domain=localhost; Path=/", "berth_preview=planted"];
    response.writeHead(302, { location: `http://${headers.host}/home?a`, "set-cookie": cookies });
  }
  response.end(JSON.stringify({ method, url, headers }));
})
  .on("upgrade", ({ headers }, socket) => {
    socket.on("error", () => {});
    socket.write("HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    socket.write(`${headers.origin} ${headers.cookie}`);
    socket.pipe(socket);
  })
  .listen(3000, "::1");
