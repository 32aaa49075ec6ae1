#!/usr/bin/env bash
# Runs a ClickHouse server on loopback, with all its files in one folder, until it is killed.
#
#   server.sh FOLDER HTTP_PORT TCP_PORT [SHARD_TCP_PORT...]
#
# The shards make the cluster `fleet`. If FOLDER holds server.pem, HTTP_PORT speaks HTTPS.
# The user `default` has no password, and `reader`, who may only read, has the password `open sesame`.
set -euo pipefail

folder=$(realpath -m "$1")
mkdir -p "$folder"
http="<http_port>$2</http_port>"
if [[ -f $folder/server.pem ]]; then
  http="<https_port>$2</https_port><openSSL><server>
    <certificateFile>$folder/server.pem</certificateFile><privateKeyFile>$folder/server.pem</privateKeyFile>
    <verificationMode>none</verificationMode></server></openSSL>"
fi
shards=""
for port in "${@:4}"; do shards+="<shard><replica><host>127.0.0.1</host><port>$port</port></replica></shard>"; done

cat >"$folder/config.xml" <<END
<yandex>
  <logger><level>warning</level><log>$folder/log</log></logger>
  <listen_host>127.0.0.1</listen_host>
  $http
  <tcp_port>$3</tcp_port>
  <path>$folder/</path>
  <tmp_path>$folder/tmp/</tmp_path>
  <mark_cache_size>67108864</mark_cache_size>
  <default_profile>default</default_profile>
  <users_config>users.xml</users_config>
  ${shards:+<remote_servers><fleet>$shards</fleet></remote_servers>}
</yandex>
END
local_only="<networks><ip>127.0.0.1</ip></networks><quota>default</quota>"
cat >"$folder/users.xml" <<END
<yandex>
  <profiles>
    <default><connect_timeout_with_failover_ms>5000</connect_timeout_with_failover_ms></default>
    <reader><readonly>1</readonly></reader>
  </profiles>
  <quotas><default/></quotas>
  <users>
    <default><password/><profile>default</profile>$local_only</default>
    <reader><password>open sesame</password><profile>reader</profile>$local_only</reader>
  </users>
</yandex>
END
PATH=$PATH:/usr/sbin exec clickhouse-server --config-file="$folder/config.xml"
