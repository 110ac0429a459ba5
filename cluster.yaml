# augray on AWS: `ray up cluster.yaml`, from the root of the checkout. docs/cluster.md says how to make the three things
# marked FILL IN, and how to run a sweep.
cluster_name: augray
auth_mode: token
max_workers: 12
upscaling_speed: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # `ray down` terminates, and leaves no disks to pay for.

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py314-cu130 # The Python of .python-version, and the CUDA major version of PyTorch.
  container_name: augray
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    max_workers: 0
    resources: {CPU: 2} # Of 4. The others are for Ray, MLflow and augray's driver.
    node_config:
      <<: &every_node
        # FILL IN: a Deep Learning Base OSS Nvidia Driver GPU AMI. CUDA 13 needs driver 580 or later.
        ImageId: ami-FILL_IN
        # FILL IN: a group of your own. Without one, Ray makes a group that opens SSH to the world.
        SecurityGroupIds: [sg-FILL_IN]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
      InstanceType: m7i.xlarge
      IamInstanceProfile: {Name: augray-head} # FILL IN: make this profile and augray-worker, or name your own.

  cpu: # Decoding and augmenting.
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16}
    node_config:
      <<: *every_node
      InstanceType: m7i.4xlarge
      IamInstanceProfile: {Name: augray-worker}

  gpu: # Embedding and training. A trial on a reclaimed node goes on from its checkpoint.
    min_workers: 0
    max_workers: 8
    # augray plans from these while no such node is running.
    resources: {CPU: 8, GPU: 1, gigabytes_per_gpu: 22}
    node_config:
      <<: *every_node
      InstanceType: g6.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: augray-worker}

# Not the whole checkout: the launcher reads every file of a mount, even those excluded, so .venv and runs/ too.
file_mounts:
  ~/augray/augray: augray
  ~/augray/sweeps: sweeps
  ~/augray/pyproject.toml: pyproject.toml
  ~/augray/README.md: README.md
rsync_exclude: ["**/__pycache__"]

# Every command is written out, as Ray's defaults install a nightly Ray and serve the dashboard on all addresses.
initialization_commands: []
setup_commands:
  - pip install --editable ~/augray
head_setup_commands:
  - pip install boto3 # For the autoscaler.
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  # The lock lets the server outlast a second `ray up`.
  - >-
    mkdir -p ~/mlflow && cd ~/mlflow &&
    MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    nohup setsid --fork flock --nonblock server.lock
    mlflow server --host 127.0.0.1 --port 5000 --workers 1
    --backend-store-uri sqlite:///mlflow.db --artifacts-destination artifacts >> server.log 2>&1
  # Ray would end a worker after one idle second, and each new one spends several importing PyTorch.
  - >-
    RAY_idle_worker_killing_time_threshold_ms=300000
    RAY_USAGE_STATS_REPORT_URL=disabled MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_idle_worker_killing_time_threshold_ms=300000 ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
