#!/bin/sh
# stock_program.sh NAME: gives one of Debian's programs about a second of ordinary work. Servers
# listen only on a socket in a directory of their own, but for `nginx wrk`, which needs loopback.
set -eu
sources=$(dirname "$(realpath "$0")")
directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
cd "$directory"

await() {
	until "$@" 2>/dev/null; do sleep 0.02; done
}

as_nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

case $1 in
sqlite3)
	sqlite3 :memory: "CREATE TABLE t AS SELECT value AS id, hex(randomblob(8)) AS word
		FROM generate_series(1, 300000); CREATE INDEX words ON t(word);
		SELECT count(*), max(a.id) FROM t a JOIN t b ON a.word = b.word GROUP BY a.id % 7"
	;;
python3)
	/usr/bin/python3 -c 'import ast, inspect, json, re, typing, zlib
for _ in range(6):
    text = ast.dump(ast.parse(inspect.getsource(typing)))
    zlib.compress(json.dumps(sorted(re.findall(r"\w+", text))).encode())'
	;;
g++)
	g++ -O2 -g -include regex -c "$sources/inlining.cc"
	;;
redis-server)
	redis-server --port 0 --unixsocket socket --save '' &
	await redis-cli -s socket ping
	redis-benchmark -s socket -q -n 30000 -P 8 -t set,get,lpush,zadd,lrange_100
	redis-cli -s socket eval 'local n = 0 for i = 1, 5e6 do n = n + i % 7 end return n' 0
	redis-cli -s socket shutdown
	wait
	;;
nginx)
	chmod 755 .
	head -c 20000 "$sources/../../../CONTRIBUTING.md" >page.html
	port=${2:+$(/usr/bin/python3 -c 'import socket
print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')}
	cat >nginx.conf <<-END
		daemon off; pid nginx.pid; events {}
		http { access_log access.log; gzip on; keepalive_requests 10000;
		       client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
		       uwsgi_temp_path .; scgi_temp_path .;
		       server { ${port:+listen 127.0.0.1:$port;}
		                listen unix:$directory/socket; root $directory; } }
	END
	PATH=$PATH:/usr/sbin nginx -p "$directory" -c nginx.conf -e stderr &
	await curl -s --noproxy '*' --unix-socket socket http://localhost/page.html
	if [ "$port" ]; then
		wrk --threads 1 --connections 16 --duration 3 "http://127.0.0.1:$port/page.html"
	else
		curl -sf --noproxy '*' --compressed --unix-socket socket \
			'http://localhost/page.html?[1-3000]'
	fi
	kill $!
	wait
	;;
postgres)
	for tools in /usr/lib/postgresql/*/bin; do PATH=$tools:$PATH; done
	chown 65534 .
	as_nobody initdb -N -D data
	as_nobody pg_ctl -w -D data -o "-k $directory -c listen_addresses= -c fsync=off" start
	as_nobody pgbench -h "$directory" -i -q postgres
	as_nobody pgbench -h "$directory" -c 4 -t 500 postgres
	as_nobody pg_ctl -w -D data stop
	;;
*)
	exit 2
	;;
esac >/dev/null
