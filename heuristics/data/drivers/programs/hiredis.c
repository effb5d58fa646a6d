/* A blocking and an asynchronous client. The program plays the server too, at the other end of a socket pair. */
#include <sys/socket.h>
#include <unistd.h>

#include "../embedded/embedded.h"
#include "vendor/hiredis/async.h"
#include "vendor/hiredis/hiredis.h"

static int sockets[2], callback_count;

static void send_replies(const char *text) { REQUIRE(write(sockets[1], text, strlen(text)) > 0); }

static void record_requests(void) {
    char text[1024];
    ssize_t size = read(sockets[1], text, sizeof text);
    REQUIRE(size > 0 && text[0] == '*');
    record_bytes(text, size);
}

static void record_reply(const redisReply *reply) {
    record(reply->type);
    record(reply->integer);
    record_bytes(reply->str, reply->len);
    for (size_t i = 0; i < reply->elements; i++) record_reply(reply->element[i]);
}

static void handle_reply(redisAsyncContext *context, void *reply, void *data) {
    if (reply) record_reply(reply), callback_count++;
}

static redisOptions create_connection(void) {
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    return (redisOptions){.type = REDIS_CONN_USERFD, .endpoint.fd = sockets[0]};
}

static void run_blocking_client(void) {
    redisOptions options = create_connection();
    redisContext *context = redisConnectWithOptions(&options);
    REQUIRE(context && !context->err && !redisSetTimeout(context, (struct timeval){.tv_sec = 5}));
    send_replies("+OK\r\n:-42\r\n%2\r\n$4\r\nrate\r\n,2.5\r\n+flags\r\n~2\r\n#t\r\n_\r\n?");
    redisReply *reply = redisCommand(context, "SET user:%d %b", random_below(1000), "a\0b", (size_t)3);
    REQUIRE(reply && !strcmp(reply->str, "OK"));
    freeReplyObject(reply);
    const char *arguments[] = {"HGETALL", "settings"};
    REQUIRE(!redisAppendCommand(context, "DECRBY %s %lld", "stock", 42LL));
    REQUIRE(!redisAppendCommandArgv(context, COUNT(arguments), arguments, NULL));
    while (redisGetReply(context, (void **)&reply) == REDIS_OK) record_reply(reply), freeReplyObject(reply);
    REQUIRE(context->err == REDIS_ERR_PROTOCOL);
    record_requests();
    redisFree(context);
    close(sockets[1]);
}

static void run_asynchronous_client(void) {
    redisOptions options = create_connection();
    redisAsyncContext *context = redisAsyncConnectWithOptions(&options);
    REQUIRE(context && !context->err);
    context->c.flags |= REDIS_CONNECTED; /* A socket pair has no address to complete a connection with. */
    REQUIRE(!redisAsyncCommand(context, handle_reply, NULL, "GET %s", "greeting"));
    REQUIRE(!redisAsyncCommand(context, handle_reply, NULL, "SUBSCRIBE news"));
    redisAsyncHandleWrite(context);
    record_requests();
    send_replies("$5\r\nhello\r\n*3\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n:1\r\n"
                 "*3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n$4\r\nrain\r\n");
    redisAsyncHandleRead(context);
    REQUIRE(callback_count == 3);
    redisAsyncDisconnect(context);
    close(sockets[1]);
}

#ifdef WORKLOAD_ARGUMENTS
/* The clients spend their time in system calls. This formats commands and parses replies in memory. */
static void run_pipeline(void) {
    static char text[1 << 17];
    size_t size = expand_pattern(text, sizeof text / 2, "+$\r\n:%\r\n*3\r\n:-%\r\n*2\r\n+$\r\n#t\r\n_\r\n-ERR ^\r\n");
    redisReader *reader = redisReaderCreate();
    for (size_t offset = 0, length; offset < size; offset += length) {
        length = 1 + random_below(size - offset < 2000 ? size - offset : 2000);
        REQUIRE(redisReaderFeed(reader, text + offset, length) == REDIS_OK);
        for (redisReply *reply; !redisReaderGetReply(reader, (void **)&reply) && reply; freeReplyObject(reply)) {
            char *command;
            int command_size = redisFormatCommand(&command, "HSET replies last %b", reply->str, reply->len);
            REQUIRE(command_size > 0);
            record_reply(reply), record_bytes(command, command_size);
            redisFreeCommand(command);
        }
    }
    REQUIRE(!reader->err);
    redisReaderFree(reader);
}
#endif

int main(void) {
#ifdef WORKLOAD_ARGUMENTS
    callback_count = 0;
    run_pipeline();
#endif
    run_blocking_client();
    run_asynchronous_client();
    return report();
}
