"""The routes, and who may call them."""

from aiohttp import web
from aiohttp.typedefs import Handler

from berth_interpreter.context import Context
from berth_interpreter.errors import Refusal
from berth_interpreter.fields import Fields
from berth_interpreter.output import Output
from berth_interpreter.registry import HOME, Registry

HOST = "10.200.0.1"
MAX_BODY_BYTES = 16 << 20


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    # The host has checked the access token. A caller in the guest has shown none.
    if request.remote != HOST and request.path != "/health":
        return web.Response(status=403, text="the interpreter takes no calls from its own sandbox")
    try:
        return await handler(request)
    except Refusal as refusal:
        return web.Response(status=refusal.status, text=str(refusal))


def _describe(context: Context) -> dict[str, str]:
    return {"id": context.id, "language": context.language, "cwd": context.cwd}


class Api:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def application(self) -> web.Application:
        application = web.Application(middlewares=[_guard], client_max_size=MAX_BODY_BYTES)
        application.add_routes(
            [
                web.get("/health", self._health),
                web.post("/execute", self._execute),
                web.get("/contexts", self._list),
                web.post("/contexts", self._create),
                web.post("/contexts/{id}/restart", self._restart),
                web.delete("/contexts/{id}", self._remove),
            ]
        )
        return application

    async def _health(self, _: web.Request) -> web.Response:
        return web.json_response("OK")

    async def _execute(self, request: web.Request) -> web.StreamResponse:
        fields = Fields(await request.read())
        code, variables = fields.code(), fields.variables()
        if (context_id := fields.text("context_id")) is None:
            context = self._registry.default(fields.language())
        elif fields.text("language") is None:
            context = self._registry.find(context_id)
        else:
            raise Refusal(400, "give context_id or language, not both")

        output = Output()
        run = context.submit(code, variables, output)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        try:
            # The SDKs stop their request timer at the headers, so these do not wait for output.
            await response.prepare(request)
            while True:
                lines = await output.take()
                if output.exhausted:
                    await response.write_eof(lines)
                    break
                await response.write(lines)
        except ConnectionError:
            pass
        finally:
            run.cancel()  # If it is not over, its client has left.
        return response

    async def _list(self, _: web.Request) -> web.Response:
        return web.json_response([_describe(context) for context in self._registry])

    async def _create(self, request: web.Request) -> web.Response:
        fields = Fields(await request.read())
        context = self._registry.create(fields.language(), fields.folder(HOME))
        return web.json_response(_describe(context))

    async def _restart(self, request: web.Request) -> web.Response:
        self._registry.find(request.match_info["id"]).restart()
        return web.json_response(None)

    async def _remove(self, request: web.Request) -> web.Response:
        self._registry.remove(request.match_info["id"])
        return web.json_response(None)
