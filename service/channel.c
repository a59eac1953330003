#include "service/channel.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"

#include <errno.h>
#include <poll.h>
#include <stdalign.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* No message is near this, but a process that has gone wrong may claim anything. */
enum { MOST_BYTES = 64 << 20 };

/* It is followed by the bytes, and then by the head's text. A descriptor travels with it. */
typedef struct {
    size_t length, head_length;
} Frame;

typedef struct {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int))];
} Control;

static void skip(struct msghdr *header, size_t count) {
    for (; header->msg_iovlen > 0 && count >= header->msg_iov->iov_len; header->msg_iov++, header->msg_iovlen--)
        count -= header->msg_iov->iov_len;
    if (header->msg_iovlen == 0) return;
    *header->msg_iov = (struct iovec){(char *)header->msg_iov->iov_base + count, header->msg_iov->iov_len - count};
}

static int flags_of(const Channel *channel) {
    return channel->await ? MSG_DONTWAIT : 0;
}

static bool may_go_on(const Channel *channel, short events) {
    return errno == EINTR || (errno == EAGAIN && channel->await && channel->await(channel->context, events));
}

bool channel_send(const Channel *channel, const Message *message) {
    SCOPED char *head = json_to_text(message->head);
    Frame frame = {message->length, strlen(head)};
    struct iovec parts[] = {{&frame, sizeof frame}, {message->bytes, frame.length}, {head, frame.head_length}};
    Control control = {0};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    if (message->descriptor >= 0) {
        header.msg_control = &control;
        header.msg_controllen = sizeof control;
        *CMSG_FIRSTHDR(&header) = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &message->descriptor, sizeof(int));
    }
    while (header.msg_iovlen > 0) {
        ssize_t sent = sendmsg(channel->socket, &header, MSG_NOSIGNAL | flags_of(channel));
        if (sent < 0 && !may_go_on(channel, POLLOUT)) return false;
        if (sent < 0) continue;
        skip(&header, (size_t)sent);
        header.msg_controllen = 0;
    }
    return true;
}

static bool receive_all(const Channel *channel, void *bytes, size_t length, int *descriptor) {
    for (size_t done = 0; done < length;) {
        Control control;
        struct iovec rest = {(char *)bytes + done, length - done};
        struct msghdr header = {
            .msg_iov = &rest, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
        ssize_t received = recvmsg(channel->socket, &header, MSG_CMSG_CLOEXEC | flags_of(channel));
        if (received == 0 || (received < 0 && !may_go_on(channel, POLLIN))) return false;
        if (received < 0) continue;
        if (header.msg_flags & MSG_CTRUNC) return false; /* this process has no descriptor left */
        if (CMSG_FIRSTHDR(&header)) memcpy(descriptor, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof *descriptor);
        done += (size_t)received;
    }
    return true;
}

bool channel_receive(const Channel *channel, Message *message) {
    *message = (Message){.descriptor = -1};
    Frame frame;
    if (!receive_all(channel, &frame, sizeof frame, &message->descriptor)) return false;
    if (frame.length > MOST_BYTES || frame.head_length > MOST_BYTES) return false;
    message->bytes = memory_resize(NULL, frame.length + frame.head_length + 1, 1);
    message->length = frame.length;
    if (!receive_all(channel, message->bytes, frame.length + frame.head_length, &message->descriptor)) return false;
    message->head = json_loadb(message->bytes + frame.length, frame.head_length, JSON_ALLOW_NUL, NULL);
    message->bytes[frame.length] = '\0';
    return message->head != NULL;
}

void message_free(Message *message) {
    json_decref(message->head);
    free(message->bytes);
    if (message->descriptor >= 0) close(message->descriptor);
    *message = (Message){.descriptor = -1};
}
