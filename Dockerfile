FROM python:3.13.7-slim-trixie

# The dependencies get a layer of their own, so that a change to the source rebuilds in seconds.
COPY pyproject.toml constraints.txt /src/
RUN python -c "import tomllib; print(*tomllib.load(open('/src/pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
        > /src/requirements.txt \
    && pip install --no-cache-dir --constraint /src/constraints.txt --requirement /src/requirements.txt
COPY . /src
RUN pip install --no-cache-dir --no-deps /src && rm -r /src

# A new volume takes the owner of the folder that it is first mounted on. 1000 is also InfluxDB's own user.
RUN useradd --uid 1000 --user-group --home-dir /srv/state exotherm \
    && install -d -o 1000 -g 1000 -m 700 /srv/state /srv/volumes \
        /srv/volumes/twin /srv/volumes/interlock /srv/volumes/supervisor /srv/volumes/console \
        /srv/volumes/influxdb /srv/volumes/grafana
USER 1000:1000
WORKDIR /srv/state
ENV HOME=/srv/state EXOTHERM_STATE_DIR=/srv/state OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
CMD ["exotherm", "--help"]
