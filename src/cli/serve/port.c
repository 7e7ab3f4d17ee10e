/* libevent limits a request's headers and body. It has no limit on how many connections there are,
 * on how long one may trickle, or on a chunk's heading, so those are kept here. */
#include <event2/bufferevent.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/serve/serve.h"

#define HEADERS_MAX_BYTES 16384
#define BODY_MAX_BYTES 4096
#define UNPARSED_MAX_BYTES 65536
#define CONNECTIONS_MAX 128
#define CONNECTION_LIFE_NS (10 * CEDE_S)

struct connection {
    struct bufferevent *stream; /* a reference of our own */
    uint64_t deadline_ns;
};

struct cede_port {
    struct evhttp *http;
    struct event *sweeper;
    struct connection connections[CONNECTIONS_MAX]; /* oldest first */
    size_t count;
};

/* The HTTP layer takes its callbacks off a stream when it has done with it. */
static bool is_in_use(struct bufferevent *stream)
{
    bufferevent_event_cb on_event;
    bufferevent_getcb(stream, NULL, NULL, &on_event, NULL);
    return on_event;
}

static void cut_off(struct bufferevent *stream, int options)
{
    bufferevent_trigger_event(stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, options);
}

static void sweep(struct cede_port *port, uint64_t now_ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < port->count; i++) {
        struct connection connection = port->connections[i];
        if (is_in_use(connection.stream) && connection.deadline_ns > now_ns) {
            port->connections[kept++] = connection;
            continue;
        }
        cut_off(connection.stream, 0);
        bufferevent_decref(connection.stream);
    }
    port->count = kept;
}

static void sweep_soon(struct cede_port *port)
{
    if (port->count && !evtimer_pending(port->sweeper, NULL))
        evtimer_add(port->sweeper, &(struct timeval){.tv_usec = 250000});
}

static void on_sweeper(evutil_socket_t fd, short what, void *port)
{
    (void)fd, (void)what;
    sweep(port, cede_now_ns());
    sweep_soon(port);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *stream)
{
    if (info->n_added && evbuffer_get_length(input) > UNPARSED_MAX_BYTES)
        cut_off(stream, BEV_TRIG_DEFER_CALLBACKS);
}

/* When it is full the oldest goes, so that idle connections cannot keep a scrape out. */
static struct bufferevent *on_connection(struct event_base *base, void *data)
{
    struct cede_port *port = data;
    sweep(port, cede_now_ns());
    if (port->count == CONNECTIONS_MAX)
        sweep(port, port->connections[0].deadline_ns);
    struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!stream)
        return NULL;
    evbuffer_add_cb(bufferevent_get_input(stream), on_input, stream);
    bufferevent_incref(stream);
    port->connections[port->count++] =
        (struct connection){stream, cede_deadline_ns(CONNECTION_LIFE_NS)};
    sweep_soon(port);
    return stream;
}

struct cede_port *cede_port_create(struct event_base *base, int fd,
                                   void (*handle)(struct evhttp_request *, void *), void *data)
{
    struct cede_port *port = calloc(1, sizeof *port);
    if (!port || !(port->http = evhttp_new(base)) ||
        !(port->sweeper = evtimer_new(base, on_sweeper, port)) ||
        evhttp_accept_socket(port->http, fd) != 0) {
        close(fd);
        cede_port_destroy(port);
        return NULL;
    }
    evhttp_set_max_headers_size(port->http, HEADERS_MAX_BYTES);
    evhttp_set_max_body_size(port->http, BODY_MAX_BYTES);
    evhttp_set_allowed_methods(port->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST |
                                               EVHTTP_REQ_PUT | EVHTTP_REQ_PATCH |
                                               EVHTTP_REQ_DELETE);
    evhttp_set_bevcb(port->http, on_connection, port);
    evhttp_set_gencb(port->http, handle, data);
    return port;
}

void cede_port_destroy(struct cede_port *port)
{
    if (!port)
        return;
    sweep(port, CEDE_NEVER);
    if (port->sweeper)
        event_free(port->sweeper);
    if (port->http)
        evhttp_free(port->http);
    free(port);
}
