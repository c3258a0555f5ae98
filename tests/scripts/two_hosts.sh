# two_hosts.sh FOLDER MPIRUN COMMAND...: one rank in this network namespace, and one in a second.
set -eu
folder=$1 mpirun=$2
shift 2

mount -t tmpfs none /run
mount -t sysfs none /sys  # where MPI looks for network devices
ip netns add far
ip link add cable type veth peer name cable netns far
ip address add 10.0.0.1/24 dev cable
ip -n far address add 10.0.0.2/24 dev cable
for device in lo cable; do
  ip link set $device up
  ip -n far link set $device up
done
until ip link show cable | grep -q 'state UP' && ip -n far link show cable | grep -q 'state UP'; do sleep 0.1; done

# In the place of ssh, which mpirun calls as: ssh -x HOST COMMAND
cat > "$folder/enter" <<'END'
#!/bin/bash
shift 2
exec ip netns exec far unshare --uts --ipc bash -c "hostname far; $*"
END
chmod +x "$folder/enter"
printf '10.0.0.1:1\n10.0.0.2:1\n' > "$folder/hosts"

"$mpirun" -f "$folder/hosts" -launcher ssh -launcher-exec "$folder/enter" -iface cable -np 2 "$@"
awk '/cable/ {print $2}' /proc/net/dev > "$folder/bytes_on_the_cable"
