#include "lib/fetch/http.h"

#include "lib/base/macros.h"
#include "lib/net/control_socket.h"

#include <curl/curl.h>
#include <errno.h>
#include <unistd.h>

#define MAX_KEPT_ANSWER_BYTES (64 * MIB)

struct http {
    CURL *curl;
    char *url, *data_dir;

    /* During an exchange. */
    struct http_exchange *exchange;
    struct error *error;
    bool has_error;
    char curl_error[CURL_ERROR_SIZE];
};

static size_t on_body(char *data, size_t one G_GNUC_UNUSED, size_t len, void *context)
{
    struct http *http = context;
    struct http_exchange *exchange = http->exchange;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    if (exchange->sink && exchange->status / 100 == 2)
        http->has_error = !exchange->sink(exchange->context, slice_of(data, len), http->error);
    else if (g_string_append_len(exchange->answer, data, (gssize)len)->len > MAX_KEPT_ANSWER_BYTES)
        http->has_error = !error_set(http->error, "its answer is longer than 64 MiB");
    return http->has_error ? 0 : len;
}

static struct http *http_new(const char *url, const char *prefix)
{
    struct http *http = g_new0(struct http, 1);
    int url_len = (int)strlen(url) - g_str_has_suffix(url, "/");
    http->url = g_strdup_printf("%.*s%s", url_len, url, prefix);
    http->curl = curl_easy_init();
    WR_ASSERT(http->curl);
    curl_easy_setopt(http->curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(http->curl, CURLOPT_PATH_AS_IS, 1L); /* ".." is a name like any other */
    curl_easy_setopt(http->curl, CURLOPT_NOSIGNAL, 1L);   /* so that `| head` ends a listing */
    curl_easy_setopt(http->curl, CURLOPT_USERAGENT, "warrenctl/" WARREN_VERSION);
    curl_easy_setopt(http->curl, CURLOPT_ERRORBUFFER, http->curl_error);
    curl_easy_setopt(http->curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(http->curl, CURLOPT_WRITEDATA, http);
    return http;
}

struct http *http_open_local(const char *data_dir)
{
    struct http *http = http_new("http://localhost", "/api/");
    http->data_dir = g_strdup(data_dir);
    curl_easy_setopt(http->curl, CURLOPT_PROXY, "");
    return http;
}

struct http *http_open_plain(const char *address)
{
    g_autofree char *url = g_strconcat("http://", address, NULL);
    struct http *http = http_new(url, "/");
    curl_easy_setopt(http->curl, CURLOPT_PROXY, "");
    return http;
}

static bool is_loopback(const char *url)
{
    g_autofree char *host = NULL;
    return g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, NULL, NULL) &&
           (g_str_equal(host, "localhost") || g_str_equal(host, "::1") ||
            (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host)));
}

struct http *http_open_remote(const struct http_remote *remote)
{
    struct http *http = http_new(remote->url, "/api/");
    if (is_loopback(remote->url)) /* a proxy would take it for its own machine */
        curl_easy_setopt(http->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(http->curl, CURLOPT_USERNAME, remote->username);
    curl_easy_setopt(http->curl, CURLOPT_PASSWORD, remote->password);
    curl_easy_setopt(http->curl, CURLOPT_SSLCERT, remote->cert_file);
    curl_easy_setopt(http->curl, CURLOPT_SSLKEY, remote->key_file);
    if (remote->ca_file) {
        curl_easy_setopt(http->curl, CURLOPT_CAINFO, remote->ca_file);
        curl_easy_setopt(http->curl, CURLOPT_CAPATH, NULL);
    }
    return http;
}

void http_close(struct http *http)
{
    curl_easy_cleanup(http->curl);
    g_free(http->url);
    g_free(http->data_dir);
    g_free(http);
}

static void set_deadline(CURL *curl, int64_t deadline_us)
{
    long left_ms = MAX((deadline_us - g_get_monotonic_time()) / 1000, 1);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, deadline_us < 0 ? 0L : left_ms);
}

static CURLcode perform(struct http *http, const struct http_exchange *exchange)
{
    g_autofree char *url = g_strconcat(http->url, exchange->path, NULL);
    curl_easy_setopt(http->curl, CURLOPT_URL, url);
    curl_easy_setopt(http->curl, CURLOPT_CUSTOMREQUEST, exchange->method);
    struct curl_slist *headers = NULL;
    if (exchange->header)
        headers = curl_slist_append(headers, exchange->header);
    if (exchange->body.data) {
        headers = curl_slist_append(headers, "Content-Type: application/json");
        curl_easy_setopt(http->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)exchange->body.len);
        curl_easy_setopt(http->curl, CURLOPT_POSTFIELDS, exchange->body.data);
    } else {
        curl_easy_setopt(http->curl, CURLOPT_HTTPGET, 1L);
    }
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, headers);
    set_deadline(http->curl, exchange->deadline_us);
    CURLcode code = curl_easy_perform(http->curl);
    curl_slist_free_all(headers);
    return code;
}

static CURLcode perform_locally(struct http *http, const struct http_exchange *exchange)
{
    struct sockaddr_un address;
    int directory_fd;
    CURLcode code = CURLE_COULDNT_CONNECT;
    if (control_socket_address(http->data_dir, &address, &directory_fd)) {
        curl_easy_setopt(http->curl, CURLOPT_UNIX_SOCKET_PATH, address.sun_path);
        code = perform(http, exchange);
        long cause = 0;
        curl_easy_getinfo(http->curl, CURLINFO_OS_ERRNO, &cause);
        if (directory_fd >= 0)
            close(directory_fd);
        errno = (int)cause;
    }
    if (code == CURLE_COULDNT_CONNECT)
        http->has_error = !error_from_errno(
            http->error, "cannot connect to %s/" CONTROL_SOCKET_NAME, http->data_dir);
    return code;
}

bool http_exchange(struct http *http, struct http_exchange *exchange, struct error *error)
{
    http->exchange = exchange;
    http->error = error;
    http->has_error = false;
    CURLcode code = (http->data_dir ? perform_locally : perform)(http, exchange);
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    if (code == CURLE_OK || http->has_error)
        return code == CURLE_OK;
    error_set(error, "%s", *http->curl_error ? http->curl_error : curl_easy_strerror(code));
    if (code == CURLE_OPERATION_TIMEDOUT && exchange->deadline_us >= 0)
        error->os_code = ETIMEDOUT;
    return false;
}

bool http_can_connect(const char *host, unsigned port, int64_t deadline_us)
{
    g_autofree char *address = g_strdup_printf("%s:%u", host, port);
    struct http *http = http_open_plain(address);
    curl_easy_setopt(http->curl, CURLOPT_URL, http->url);
    curl_easy_setopt(http->curl, CURLOPT_CONNECT_ONLY, 1L);
    set_deadline(http->curl, deadline_us);
    bool has_connected = curl_easy_perform(http->curl) == CURLE_OK;
    http_close(http);
    return has_connected;
}
